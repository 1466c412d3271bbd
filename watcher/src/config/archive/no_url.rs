//! What stands for the archive's URL in a build without it.

#[derive(Clone, Debug)]
pub struct ArchiveUrl;

impl std::str::FromStr for ArchiveUrl {
    type Err = &'static str;

    fn from_str(_: &str) -> Result<Self, Self::Err> {
        Err("this watcher was built without PostgreSQL; \
             get it with `cargo install --path watcher --features postgres`")
    }
}
