//! A private PostgreSQL.

use std::{
    fs,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use crate::{PATIENCE, Process, free_port, wait_for};

/// PostgreSQL refuses to run as root, so root runs it as this user.
const NOBODY: u32 = 65534;
const SETTINGS: &str = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=off \
    wal_level=logical ssl=on ssl_cert_file=../server.crt ssl_key_file=../server.key";

/// A server whose user `watcher` needs a password. It offers TLS, with a certificate of its own
/// for 127.0.0.1, and keeps its data across restarts.
pub struct PostgresServer {
    process: Option<Process>,
    port: u16,
    password: String,
    folder: TempDir,
}

impl PostgresServer {
    /// Returns once it answers queries.
    pub async fn start(password: &str) -> Result<Self> {
        let mut server = Self {
            process: None,
            port: free_port()?,
            password: password.to_owned(),
            folder: TempDir::new()?,
        };
        let folder = server.folder.path();
        if fs::metadata(folder)?.uid() == 0 {
            chown(folder, Some(NOBODY), Some(NOBODY))?;
        }
        fs::write(folder.join("password"), password)?;
        let certify = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=db \
                       -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt";
        run(server.command("openssl")?.args(certify.split(' ')))?;
        let create = "-D data -U watcher -A scram-sha-256 --pwfile password --no-sync --no-locale \
                      -E UTF8";
        run(server.command("initdb")?.args(create.split(' ')))?;
        server.restart().await?;
        Ok(server)
    }

    /// The port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its `postgres://` URL, with the password.
    pub fn url(&self) -> String {
        let Self { password, port, .. } = self;
        format!("postgres://watcher:{password}@127.0.0.1:{port}/postgres")
    }

    /// Its certificate, for a client's `sslrootcert`.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("server.crt")
    }

    /// Runs SQL with `psql`, and returns the rows, one on each line.
    pub fn query(&self, sql: &str) -> Result<String> {
        let mut psql = self.command("psql")?;
        run(psql.args([&self.url(), "-XAtq", "-c", sql]))
    }

    /// Stops it as a crash would, but without leaving processes or shared memory behind.
    pub fn stop(&mut self) {
        let Some(mut process) = self.process.take() else {
            return;
        };
        let _ = kill(Pid::from_raw(process.id().cast_signed()), Signal::SIGQUIT);
        let (lock, began) = (
            self.folder.path().join("data/postmaster.pid"),
            Instant::now(),
        );
        while lock.exists() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        process.kill();
    }

    /// Stops it if it still runs, and starts it again on the same port and data.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop();
        let mut command = self.command("postgres")?;
        command.args(["-D", "data", "-p", &self.port.to_string()]);
        command.args(SETTINGS.split(' ').flat_map(|setting| ["-c", setting]));
        let process = self.process.insert(Process::spawn(&mut command)?);
        let is_up = async || process.output().find("ready to accept connections");
        let started = wait_for("PostgreSQL to start", PATIENCE, is_up).await;
        started.map(drop).with_context(|| process.output())
    }

    fn command(&self, program: &str) -> Result<Command> {
        // Debian keeps the server's programs off the PATH, in a folder for each version.
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let found = versions
            .flatten()
            .map(|it| it.path().join("bin").join(program));
        let path = found.filter(|path| path.exists()).max();
        let mut command = Command::new(path.as_deref().unwrap_or(Path::new(program)));
        let owner = fs::metadata(&self.folder)?;
        command.uid(owner.uid()).current_dir(&self.folder);
        command.env("HOME", self.folder.path()).env("LC_ALL", "C");
        Ok(command)
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = (command.output()).with_context(|| format!("cannot start {name}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
