//! A PostgreSQL server: the one at `DATABASE_URL`, or else a throwaway cluster on loopback.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use bulkhead_examples::Error;
use tempfile::TempDir;

pub struct Server {
    pub url: String,
    _cluster: Option<Cluster>,
}

impl Server {
    pub fn find_or_start() -> Result<Self, Error> {
        if let Ok(url) = env::var("DATABASE_URL") {
            return Ok(Self {
                url,
                _cluster: None,
            });
        }
        let cluster = Cluster {
            programs: programs()?,
            folder: TempDir::new()?,
        };
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let options = format!("-p {port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off");
        cluster.run(
            "initdb",
            &[
                "--auth=trust",
                "--username=postgres",
                "--no-sync",
                "--no-locale",
            ],
        )?;
        cluster.run(
            "pg_ctl",
            &["start", "--wait", "--log=server.log", "-o", &options],
        )?;
        Ok(Self {
            url: format!("postgres://postgres@127.0.0.1:{port}/postgres"),
            _cluster: Some(cluster),
        })
    }
}

/// Debian keeps the server's programs off the `PATH`.
fn programs() -> Result<PathBuf, Error> {
    let path = env::var_os("PATH").unwrap_or_default();
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let mut folders = env::split_paths(&path).chain(versions.map(|entry| entry.path().join("bin")));
    (folders.find(|folder| folder.join("initdb").exists()))
        .ok_or_else(|| "`initdb` was not found; install PostgreSQL, or set DATABASE_URL".into())
}

struct Cluster {
    programs: PathBuf,
    folder: TempDir,
}

impl Cluster {
    fn run(&self, program: &str, arguments: &[&str]) -> Result<(), Error> {
        let folder = self.folder.path();
        let mut command = Command::new(self.programs.join(program));
        command
            .args(arguments)
            .current_dir(folder)
            .env("PGDATA", folder.join("data"));
        #[cfg(unix)]
        drop_root(&mut command, folder)?;
        let output = command.output()?;
        if !output.status.success() {
            return Err(format!("{program}: {}", String::from_utf8_lossy(&output.stderr)).into());
        }
        Ok(())
    }
}

/// PostgreSQL refuses to run as root.
#[cfg(unix)]
fn drop_root(command: &mut Command, folder: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::{MetadataExt, chown};
    use std::os::unix::process::CommandExt;

    const NOBODY: u32 = 65534;
    if [0, NOBODY].contains(&folder.metadata()?.uid()) {
        chown(folder, Some(NOBODY), Some(NOBODY))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    Ok(())
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.run("pg_ctl", &["stop", "--wait", "--mode=immediate"]);
    }
}
