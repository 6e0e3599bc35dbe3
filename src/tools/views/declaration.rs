//! What each view declares. Nothing here has a default, so a view that leaves something out does not compile.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;

use crate::client::Running;
use crate::client::progress::Progress;
use crate::lock::InstanceId;
use crate::report::Report;
use crate::system::protocol::control::Cursor;

/// The arguments of a view's command implement this.
pub trait Declaration {
    /// For `--help`. It begins with the command's name.
    const EXAMPLE: &str;
    /// Whether a student's link to the console may use it, as far as it only looks.
    const FOR_STUDENTS: bool;
    const CONSOLE_PAGES: &[ConsolePage];

    /// Whether these arguments change nothing. Only then can `--watch` and the console repeat the command.
    fn only_looks(&self) -> bool;

    /// Whether it also answers from the files of a lab that is not up.
    fn shows_what_is_stored(&self) -> bool;

    fn run(&self, context: Context) -> Result<Report>;
}

#[derive(Serialize)]
pub struct ConsolePage {
    /// In the page's address.
    pub id: &'static str,
    pub title: &'static str,
    /// The transaction that shows the same in a real system.
    pub code: Option<&'static str>,
    /// The command that fills the page.
    pub line: &'static str,
    /// Each flag that gets an input field, with its label.
    pub filters: &'static [(&'static str, &'static str)],
    /// Each flag that gets a list to choose from, with its label and its values.
    pub choices: &'static [(&'static str, &'static str, &'static [&'static str])],
    /// The command that shows one row in full, when the row's `id` is added to it.
    pub details: Option<&'static str>,
}

impl ConsolePage {
    /// A page without inputs.
    pub const fn plain(id: &'static str, title: &'static str, code: Option<&'static str>, line: &'static str) -> Self {
        Self { id, title, code, line, filters: &[], choices: &[], details: None }
    }
}

pub struct Context<'a> {
    pub running: Running<'a>,
    /// Where the user's programs are.
    pub folder: Option<String>,
    pub progress: &'a mut dyn Progress,
    pub bookmarks: &'a mut Bookmarks,
}

/// How far `log --follow` has read each instance's journal, and under `None` the lab's.
#[derive(Default)]
pub struct Bookmarks {
    pub cursors: HashMap<Option<InstanceId>, Cursor>,
    /// Of the `up` that they are from. Another may have other journals.
    pub secret: Vec<u8>,
}
