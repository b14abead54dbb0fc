//! The parser of textual IR. This file has the helpers that step through the tokens, and parses the top level of a
//! module.

mod body;
mod digest;
mod instruction;
mod lexer;
mod metadata;
mod operand;
mod record;

use std::fmt;

use rustc_hash::FxHashMap;

use super::layout::DataLayout;
use super::{Attributes, Context, Expression, Function, Module, NodeId, Span};
use body::FunctionState;
pub use digest::CodeDigest;
use lexer::{Lexer, Token, TokenClass};

/// Types and metadata written in place may nest this deep, which bounds the parser's recursion.
const DEEPEST_NESTING: u32 = 200;

/// Displays as `line:column: expected ..., found ...`.
#[derive(Debug, thiserror::Error)]
#[error("{line}:{column}: {message}")]
pub struct SyntaxError {
    line: usize,
    column: usize,
    message: String,
}

impl SyntaxError {
    pub(super) fn new(text: &str, span: Span, expected: impl fmt::Display) -> Self {
        let before = &text[..span.start as usize];
        let found = match span.of(text) {
            "" if before.len() == text.len() => "the end of the file".to_owned(),
            "" => "the end of the line".to_owned(),
            token => {
                let shown = token.chars().take(40);
                format!("`{}`", shown.map(|c| if c.is_control() { '?' } else { c }).collect::<String>())
            }
        };
        Self {
            line: before.split('\n').count(),
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            message: format!("expected {expected}, found {found}"),
        }
    }
}

type Parsed<T> = Result<T, SyntaxError>;

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
    /// Where the last consumed token ends.
    consumed: u32,
    nesting: u32,
    inline_nodes: u32,
    /// Expressions that were given a number, which records may use before they are defined.
    numbered_expressions: FxHashMap<NodeId, Expression>,
    expression_uses: Vec<record::ExpressionUse>,
    context: Context<'a>,
    functions: Vec<Function<'a>>,
    current: FunctionState<'a>,
}

pub(super) fn module(text: &str) -> Parsed<Module<'_>> {
    if u32::try_from(text.len()).is_err() {
        let first = Span { start: 0, end: 0 };
        return Err(SyntaxError::new(text, first, "less than 4 GiB of IR"));
    }
    let mut lexer = Lexer::new(text);
    let mut parser = Parser {
        token: lexer.next_token(),
        lexer,
        consumed: 0,
        nesting: 0,
        inline_nodes: 0,
        numbered_expressions: FxHashMap::default(),
        expression_uses: Vec::new(),
        context: Context { text, ..Context::default() },
        functions: Vec::new(),
        current: FunctionState::default(),
    };
    while parser.token.class != TokenClass::End {
        parser.top_level_entity()?;
    }
    parser.resolve_numbered_expressions()?;
    parser.context.types.lay_out();
    Ok(Module { context: parser.context, functions: parser.functions })
}

/// The function and the label of each `blockaddress` constant in some IR.
pub(super) fn block_addresses(text: &str) -> Vec<(&str, Span)> {
    let (mut lexer, mut found) = (Lexer::new(text), Vec::new());
    let mut more = text.contains("blockaddress");
    while more {
        let token = lexer.next_token();
        more = token.class != TokenClass::End;
        if token.text == "blockaddress" {
            let [_, function, _, label] = std::array::from_fn(|_| lexer.next_token());
            if label.class == TokenClass::Local {
                found.push((bare(function.text), label.span));
            }
        }
    }
    found
}

/// A name without its sigil or quotes. Quotes around digits stay: `%"1"` is not `%1`.
fn bare(name: &str) -> &str {
    let name = name.strip_prefix(['%', '@']).unwrap_or(name);
    let unquoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    unquoted.filter(|name| name.parse::<u32>().is_err()).unwrap_or(name)
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Token<'a> {
        self.consumed = self.token.span.end;
        std::mem::replace(&mut self.token, self.lexer.next_token())
    }

    /// The token after the current one.
    fn peek(&self) -> Token<'a> {
        self.lexer.clone().next_token()
    }

    fn at(&self, text: &str) -> bool {
        self.token.text == text
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    fn fail<T>(&self, expected: impl fmt::Display) -> Parsed<T> {
        self.fail_at(self.token.span, expected)
    }

    fn fail_at<T>(&self, span: Span, expected: impl fmt::Display) -> Parsed<T> {
        Err(SyntaxError::new(self.context.text, span, expected))
    }

    /// The error for something that is missing within a statement. If the line has ended, it points at the line's end.
    fn missing<T>(&self, expected: impl fmt::Display) -> Parsed<T> {
        if self.token.starts_line { self.fail_at(self.span_from(self.consumed), expected) } else { self.fail(expected) }
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.missing(format_args!("`{text}`")) }
    }

    fn take(&mut self, class: TokenClass, expected: &str) -> Parsed<Token<'a>> {
        if self.token.class == class { Ok(self.advance()) } else { self.missing(expected) }
    }

    fn number<T: std::str::FromStr>(&mut self) -> Parsed<T> {
        let number = self.token.text.parse().or_else(|_| self.missing("a whole number"))?;
        self.advance();
        Ok(number)
    }

    fn span_from(&self, start: u32) -> Span {
        Span { start, end: self.consumed }
    }

    fn text_from(&self, start: u32) -> &'a str {
        self.span_from(start).of(self.context.text)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == DEEPEST_NESTING {
            return self.fail(format_args!("at most {DEEPEST_NESTING} levels of nesting"));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// Reads items with commas between them, and the closing bracket.
    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if self.eat(close) {
                return Ok(());
            }
            if !self.eat(",") {
                return self.missing(format_args!("`,` or `{close}`"));
            }
        }
    }

    /// Skips one token, or a bracket with all that it holds.
    fn skip(&mut self) -> Parsed<()> {
        let mut open = Vec::new();
        loop {
            match (self.token.class, self.token.text) {
                (TokenClass::Invalid, text) if text.starts_with("/*") => return self.fail("a comment that closes"),
                (TokenClass::Invalid, text) if text.contains('"') => return self.fail("a closing quote"),
                (TokenClass::Invalid, _) => return self.fail("LLVM IR"),
                (TokenClass::Punctuation, "(") => open.push(")"),
                (TokenClass::Punctuation, "[") => open.push("]"),
                (TokenClass::Punctuation, "{") => open.push("}"),
                (TokenClass::Punctuation, "<") => open.push(">"),
                (TokenClass::Punctuation, ")" | "]" | "}" | ">") | (TokenClass::End, _) => match open.pop() {
                    Some(close) if self.at(close) => {}
                    Some(close) => return self.fail(format_args!("`{close}`")),
                    None => return self.fail("the rest of the statement"),
                },
                _ => {}
            }
            self.advance();
            if open.is_empty() {
                return Ok(());
            }
        }
    }

    fn skip_line(&mut self) -> Parsed<()> {
        while !self.token.starts_line {
            self.skip()?;
        }
        Ok(())
    }

    fn top_level_entity(&mut self) -> Parsed<()> {
        let first = self.advance();
        match (first.class, first.text) {
            (TokenClass::Metadata, _) => self.metadata_definition(first),
            (TokenClass::Word, "define") => self.function(),
            (TokenClass::Word, "declare") => self.declaration(),
            (TokenClass::Word, "attributes") => self.attribute_group(),
            (TokenClass::Word, "target") if self.eat("datalayout") => {
                self.expect("=")?;
                let string = self.take(TokenClass::String, "a data layout in quotes")?;
                match DataLayout::parse(string.text.trim_matches('"')) {
                    Some(layout) => self.context.types.data_layout = layout,
                    None => return self.fail_at(string.span, "a valid data layout"),
                }
                Ok(())
            }
            (TokenClass::Word, "target") if self.eat("triple") => {
                self.expect("=")?;
                self.context.triple = self.take(TokenClass::String, "a target in quotes")?.text.trim_matches('"');
                Ok(())
            }
            (TokenClass::Local, name) => {
                self.expect("=")?;
                self.expect("type")?;
                let body = self.ty()?;
                self.context.types.define(name, body);
                Ok(())
            }
            (TokenClass::Global, _) => self.expect("=").and_then(|()| self.skip_line()),
            (_, "target" | "source_filename" | "module" | "uselistorder" | "uselistorder_bb" | "^") => self.skip_line(),
            (TokenClass::Word, comdat) if comdat.starts_with('$') => self.skip_line(),
            _ => self.fail_at(first.span, "a function, a global, a type or metadata"),
        }
    }

    /// Skips a function's linkage and return type.
    fn function_name(&mut self) -> Parsed<&'a str> {
        while self.token.class != TokenClass::Global {
            if self.token.starts_line {
                return self.missing("the function's name");
            }
            self.skip()?;
        }
        Ok(bare(self.advance().text))
    }

    fn declaration(&mut self) -> Parsed<()> {
        let name = self.function_name()?;
        let mut attributes = Attributes::default();
        while !self.token.starts_line {
            self.function_attribute(&mut attributes)?;
        }
        self.context.callees.insert(name, attributes);
        Ok(())
    }

    fn attribute_group(&mut self) -> Parsed<()> {
        let name = self.take(TokenClass::Hash, "a group number such as `#0`")?;
        let Ok(id) = name.text[1..].parse() else {
            return self.fail_at(name.span, "a group number such as `#0`");
        };
        self.expect("=")?;
        self.expect("{")?;
        let mut attributes = Attributes::default();
        while !self.eat("}") {
            self.function_attribute(&mut attributes)?;
        }
        self.context.attribute_groups.insert(id, attributes.effects);
        Ok(())
    }

    /// Reads one attribute of a function or a call, or skips whatever else is next.
    fn function_attribute(&mut self, attributes: &mut Attributes) -> Parsed<()> {
        let token = self.token;
        self.skip()?;
        match token.text {
            "nounwind" => attributes.effects.never_unwinds = true,
            "willreturn" => attributes.effects.will_return = true,
            "readnone" | "readonly" => attributes.effects.never_writes = true,
            "memory" => {
                self.skip()?;
                attributes.effects.never_writes = !self.text_from(token.span.start).contains("write");
            }
            "allockind" => {
                self.skip()?;
                let mut kinds = self.text_from(token.span.start).split(['"', ',']);
                attributes.effects.allocates = kinds.any(|kind| kind == "alloc");
            }
            "builtin" => attributes.effects.builtin = true,
            "nobuiltin" => attributes.effects.no_builtin = true,
            "optnone" => self.context.optnone.push(token.span),
            group if token.class == TokenClass::Hash => attributes.group = group[1..].parse().ok(),
            _ => {}
        }
        Ok(())
    }
}
