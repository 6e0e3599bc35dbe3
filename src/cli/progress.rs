//! A progress bar on the standard error, if that is a terminal.

use indicatif::{ProgressBar, ProgressStyle};

use crate::command::Progress;

const STEPS: u64 = 1000;

#[derive(Default)]
pub struct Bar(Option<ProgressBar>);

impl Progress for Bar {
    fn show(&mut self, activity: &str, fraction: Option<f64>) {
        let bar = self.0.get_or_insert_with(|| ProgressBar::new(STEPS));
        let template =
            if fraction.is_some() { "     {bar:30} {percent:>3}% {msg}" } else { "     {spinner} {msg} ({elapsed})" };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style);
        }
        bar.set_message(activity.to_string());
        bar.set_position((fraction.unwrap_or(0.0) * STEPS as f64) as u64);
    }

    fn clear(&mut self) {
        if let Some(bar) = self.0.take() {
            bar.finish_and_clear();
        }
    }
}
