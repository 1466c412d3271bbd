//! `--archive`: a long history in PostgreSQL.

#[cfg_attr(not(feature = "postgres"), path = "no_url.rs")]
mod url;

use std::{marker::PhantomData, time::Duration};

use clap::Args;

pub use self::url::ArchiveUrl;
use super::{infrastructure::Unquoted, positive_duration};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Archive")]
pub struct ArchiveSettings {
    /// Copy events to PostgreSQL, and serve resumes from there that Redis's log no longer can:
    /// postgres://USER:PASSWORD@HOST/DATABASE[?sslmode=verify-full&sslrootcert=FILE]
    #[arg(
        id = "archive",
        long,
        env = "WATCHER_ARCHIVE",
        hide_env_values = true,
        value_name = "URL",
        value_parser = Unquoted::<ArchiveUrl>(PhantomData)
    )]
    pub url: Option<ArchiveUrl>,

    /// How far back a client can resume from the archive
    #[arg(
        id = "archive_retention",
        long = "archive-retention",
        env = "WATCHER_ARCHIVE_RETENTION",
        value_name = "DURATION",
        value_parser = positive_duration,
        default_value = "7d"
    )]
    pub retention: Duration,
}
