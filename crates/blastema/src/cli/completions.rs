//! Completion in shells.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};
use clap_complete::Shell;

pub fn script(shell: Shell, grammar: &Command) -> String {
    // The generators would offer hidden commands too.
    let shown = grammar.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut grammar = Command::new("blastema").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = vec![];
    clap_complete::generate(shell, &mut grammar, "blastema", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// A parser with messages of its own, and the words that a shell should offer for it.
#[derive(Clone)]
pub struct Offering<Parser, const N: usize>(pub [&'static str; N], pub Parser);

impl<Parser: TypedValueParser, const N: usize> TypedValueParser for Offering<Parser, N> {
    type Value = Parser::Value;

    fn parse_ref(&self, command: &Command, option: Option<&Arg>, text: &OsStr) -> Result<Self::Value, clap::Error> {
        self.1.parse_ref(command, option, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.into_iter().map(PossibleValue::new)))
    }
}
