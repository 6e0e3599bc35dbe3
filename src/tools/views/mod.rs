//! The operator's views, with what can be done from each.

pub mod declaration;
pub mod dumps;
pub mod filters;
pub mod instances;
pub mod jobs;
pub mod locks;
pub mod log;
pub mod overview;
pub mod processes;
pub mod programs;
pub mod queues;
pub mod sql;
pub mod status;
pub mod steps;
pub mod timeline;
pub mod traces;
pub mod updates;
pub mod users;
pub mod waiting;
pub mod workload;

use anyhow::Result;

use self::declaration::{ConsolePage, Context, Declaration};
use crate::report::Report;

/// Makes the enum of all views, whose methods ask each view's [`Declaration`].
macro_rules! views {
    ($($(#[$attribute:meta])* $name:ident($arguments:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, clap::Subcommand)]
        pub enum View {
            $($(#[$attribute])* $name($arguments),)*
        }

        impl View {
            pub const EXAMPLES: &[&str] = &[$(<$arguments>::EXAMPLE),*];

            pub fn run(&self, context: Context) -> Result<Report> {
                match self {
                    $(Self::$name(arguments) => arguments.run(context),)*
                }
            }

            pub fn only_looks(&self) -> bool {
                match self {
                    $(Self::$name(arguments) => arguments.only_looks(),)*
                }
            }

            pub fn shows_what_is_stored(&self) -> bool {
                match self {
                    $(Self::$name(arguments) => arguments.shows_what_is_stored(),)*
                }
            }

            pub fn is_for_students(&self) -> bool {
                match self {
                    $(Self::$name(arguments) => <$arguments>::FOR_STUDENTS && arguments.only_looks(),)*
                }
            }

            pub fn console_pages() -> impl Iterator<Item = &'static ConsolePage> {
                [$(<$arguments>::CONSOLE_PAGES),*].into_iter().flatten()
            }
        }
    };
}

// In the order of `--help` and of the console's pages.
views! {
    /// List every running process of the lab
    Status(status::Arguments),
    /// List the locks; also statistics, waits, history and deletion
    #[command(visible_alias = "sm12", alias = "SM12")]
    Locks(locks::Arguments),
    /// List the sessions, or log a user off
    #[command(visible_alias = "sm04", alias = "SM04")]
    Users(users::Arguments),
    /// List the work processes, what they do and what they wait for
    #[command(visible_aliases = ["sm50", "sm66"], aliases = ["SM50", "SM66"])]
    Processes(processes::Arguments),
    /// Show the dispatchers' queues, or who is in them
    #[command(visible_alias = "dpmon", alias = "DPMON")]
    Queues(queues::Arguments),
    /// List the last steps, each with the parts of its response time
    #[command(visible_alias = "stad", alias = "STAD")]
    Steps(steps::Arguments),
    /// Sum the last steps up, and show where their time went
    #[command(visible_alias = "st03", alias = "ST03")]
    Workload(workload::Arguments),
    /// List the traced transactions, or draw one as a waterfall
    Traces(traces::Arguments),
    /// List the instances with their addresses and routes
    #[command(visible_alias = "sm51", alias = "SM51")]
    Instances(instances::Arguments),
    /// List, repeat or delete update requests; switch the update off and on
    #[command(visible_alias = "sm13", alias = "SM13")]
    Updates(updates::Arguments),
    /// List, start or cancel batch jobs
    #[command(visible_alias = "sm37", alias = "SM37")]
    Jobs(jobs::Arguments),
    /// List the short dumps, or show one with its source lines and call stack
    #[command(visible_alias = "st22", alias = "ST22")]
    Dumps(dumps::Arguments),
    /// Read the database
    Sql(sql::Arguments),
    /// Show the system log
    #[command(visible_alias = "sm21", alias = "SM21")]
    Log(log::Arguments),
}
