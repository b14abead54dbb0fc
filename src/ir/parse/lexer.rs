//! Splits IR into tokens. It never fails: what is not a token is [`TokenClass::Invalid`].

use crate::ir::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenClass {
    /// A keyword, a type or a comdat's name.
    Word,
    /// A word, number or string with a colon after it: a block's label or a field's name.
    Label,
    Number,
    String,
    /// `%name`
    Local,
    /// `@name`
    Global,
    /// `!name` or `!7`
    Metadata,
    /// `#7` or `#dbg_value`
    Hash,
    Punctuation,
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: TokenClass,
    pub text: &'a str,
    pub span: Span,
    /// Whether this is the first token on its line. Also true at the end of the input, which ends the last line.
    pub starts_line: bool,
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    position: usize,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-' | b'\\')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    fn skip_while(&mut self, predicate: impl Fn(u8) -> bool) {
        while self.peek().is_some_and(&predicate) {
            self.position += 1;
        }
    }

    /// Consumes the rest of a string, after its opening quote. Returns false if the line ends first.
    fn close_string(&mut self) -> bool {
        self.skip_while(|byte| byte != b'"' && byte != b'\n');
        self.eat(b'"')
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    /// Consumes the name that follows a sigil such as `%`.
    fn lex_name(&mut self, class: TokenClass) -> TokenClass {
        let start = self.position;
        let is_valid = if self.eat(b'"') {
            self.close_string()
        } else {
            self.skip_while(is_name_byte);
            self.position > start
        };
        if is_valid { class } else { TokenClass::Invalid }
    }

    fn label_or(&mut self, class: TokenClass) -> TokenClass {
        if self.eat(b':') { TokenClass::Label } else { class }
    }

    pub fn next_token(&mut self) -> Token<'a> {
        let mut starts_line = self.position == 0;
        loop {
            match self.peek() {
                Some(b';') => self.skip_while(|byte| byte != b'\n'),
                Some(b'/') if self.text[self.position..].starts_with("/*") => {
                    let rest = &self.text[self.position + 2..];
                    let Some((comment, _)) = rest.split_once("*/") else { break };
                    starts_line |= comment.contains('\n');
                    self.position += comment.len() + 4;
                }
                Some(byte) if byte.is_ascii_whitespace() => {
                    starts_line |= byte == b'\n';
                    self.position += 1;
                }
                _ => break,
            }
        }
        let start = self.position;
        let class = self.lex_token();
        Token {
            class,
            text: &self.text[start..self.position],
            span: Span { start: start as u32, end: self.position as u32 },
            starts_line: starts_line || class == TokenClass::End,
        }
    }

    fn lex_string(&mut self) -> TokenClass {
        if self.close_string() { self.label_or(TokenClass::String) } else { TokenClass::Invalid }
    }

    fn lex_token(&mut self) -> TokenClass {
        let Some(first) = self.peek() else {
            return TokenClass::End;
        };
        self.position += 1;
        match first {
            // This comment never ends: `next_token` has skipped those that do.
            b'/' if self.peek() == Some(b'*') => {
                self.position = self.text.len();
                TokenClass::Invalid
            }
            b'%' => self.lex_name(TokenClass::Local),
            b'@' => self.lex_name(TokenClass::Global),
            b'#' => self.lex_name(TokenClass::Hash),
            // A quoted comdat name.
            b'$' if self.peek() == Some(b'"') => self.lex_name(TokenClass::Word),
            b'!' if self.peek().is_some_and(is_name_byte) => self.lex_name(TokenClass::Metadata),
            b'"' => self.lex_string(),
            b'0'..=b'9' | b'-' | b'+' => {
                self.skip_while(|byte| is_name_byte(byte) || byte == b'+');
                self.label_or(TokenClass::Number)
            }
            b'=' | b',' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b'*' | b'!' | b'|' | b'^' | b':' => {
                TokenClass::Punctuation
            }
            _ if is_name_byte(first) => {
                self.skip_while(is_name_byte);
                self.label_or(TokenClass::Word)
            }
            _ => {
                // The token must end on a character boundary.
                self.skip_while(|byte| !byte.is_ascii());
                TokenClass::Invalid
            }
        }
    }
}
