//! One compile command, and the workshop that runs it.

use crate::compiler::{CompileCommand, Product, Run, Workshop};
use crate::error::Result;

pub struct Unit<'w> {
    pub workshop: &'w Workshop,
    pub command: &'w CompileCommand,
}

impl Unit<'_> {
    pub fn compile(&self, extra: &[String], product: Product) -> Result<Run<String>> {
        self.workshop.compile(self.command, extra, product)
    }
}
