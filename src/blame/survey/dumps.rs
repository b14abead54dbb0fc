//! Splits what LLVM prints under `-print-changed` into the IR of single functions, which are read one at a time.

use std::io::{self, BufRead};

const MAX_MESSAGE_BYTES: usize = 1 << 16;

pub enum DumpEvent {
    Before {
        function: String,
        text: String,
    },
    After {
        pass: String,
        function: String,
        text: String,
    },
    /// The pass deleted the loop or function that it ran on, so LLVM printed nothing.
    Undumped {
        pass: String,
    },
}

pub struct Dumps<'r> {
    input: &'r mut dyn BufRead,
    line: Vec<u8>,
    /// The pass whose result is being printed. `None` while the IR from before a pass is.
    after: Option<String>,
    /// Whether the first dump has begun.
    is_started: bool,
    /// The compiler's other output, such as its errors.
    pub messages: String,
}

impl<'r> Dumps<'r> {
    pub fn new(input: &'r mut dyn BufRead) -> Self {
        Self { input, line: Vec::new(), after: None, is_started: false, messages: String::new() }
    }

    fn next_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        Ok(self.input.read_until(b'\n', &mut self.line)? > 0)
    }

    pub fn next_event(&mut self) -> io::Result<Option<DumpEvent>> {
        while self.next_line()? {
            let line = String::from_utf8_lossy(&self.line);
            if line.starts_with("define ") {
                return self.function().map(Some);
            }
            let Some(banner) = line.strip_prefix("*** IR ") else {
                let is_message = !self.is_started || (!line.starts_with(['!', '@']) && line.contains("error"));
                if is_message && self.messages.len() < MAX_MESSAGE_BYTES {
                    self.messages.push_str(&line);
                }
                continue;
            };
            self.is_started = true;
            let pass = |prefix, suffix| {
                let (name, _) = banner.strip_prefix(prefix)?.split_once(suffix)?;
                Some(name.to_owned())
            };
            self.after = pass("Dump After ", " on ");
            // "Invalidated" means that the pass has deleted its loop or function. Each pass manager around that pass
            // prints the same banner, and is not counted.
            if let Some(pass) = pass("Pass ", " invalidated").filter(|pass| !pass.starts_with("PassManager")) {
                return Ok(Some(DumpEvent::Undumped { pass }));
            }
        }
        Ok(None)
    }

    fn function(&mut self) -> io::Result<DumpEvent> {
        let mut text = String::from_utf8_lossy(&self.line).into_owned();
        let name = text.split_once('@').map_or("", |(_, rest)| rest);
        let quoted = name.strip_prefix('"').and_then(|name| name.split('"').next());
        let function = quoted.or(name.split('(').next()).unwrap_or_default().to_owned();
        while self.line.trim_ascii_end() != b"}" && self.next_line()? {
            text.push_str(&String::from_utf8_lossy(&self.line));
        }
        Ok(match self.after.clone() {
            Some(pass) => DumpEvent::After { pass, function, text },
            None => DumpEvent::Before { function, text },
        })
    }
}
