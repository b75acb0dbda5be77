//! Passwords, ACL users and TLS.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bulkhead_redis::Credentials;
use tempfile::TempDir;

use crate::outages::{survives, until_rebuilt};
use crate::redis_server::{Port, Redis};
use crate::support::{Replica, eventually, fleet, log_of, pool};

/// As the documentation of `Fleet` lists them.
pub fn documented_rights() -> String {
    let (_, rights) = include_str!("../../src/fleet.rs")
        .split_once("```text")
        .unwrap();
    rights.split_once("```").unwrap().0.replace("\n///", "")
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refused_password_shows_with_its_cause_and_never_itself() {
    log_of("locked");
    let redis = Redis::start("requirepass p@ss/word");
    let with = |login| fleet(&redis.url().replace("//", login));
    Replica::ready(&with("//:p%40ss%2Fword@"), pool("vendor"), 1).await;
    Replica::start(&with("//"), pool("vendor"), 1)
        .until_problem("NOAUTH")
        .await;

    let wrong = Replica::start(&with("//:hunter2@"), pool("locked"), 1);
    wrong.until_problem("WRONGPASS").await;
    let shown = format!("{:?} {:?}", log_of("locked"), wrong.cap);
    assert!(
        shown.matches("WRONGPASS").count() == 2 && !shown.contains("hunter2"),
        "{shown}"
    );
    assert!(!shown.contains(".;"), "{shown}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_documented_rights_are_enough() {
    let redis = Redis::start(&format!("user ann on >secret {}", documented_rights()));
    survives(&redis.url().replace("//", "//ann:secret@"), async |_| {
        redis.run("FLUSHALL");
        until_rebuilt(&redis).await;
    })
    .await;
    assert_eq!(redis.try_run::<Vec<redis::Value>>("ACL LOG"), Ok(vec![]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_missing_right_shows_with_its_cause() {
    let redis = Redis::start("");
    for (user, (without, cause)) in [
        ("-@dangerous", "info"),
        ("resetchannels", "channel"),
        ("resetkeys", "key"),
        ("-evalsha", "evalsha"),
        ("-hset", "ACL rights"),
        ("-pexpire", "ACL rights"),
    ]
    .into_iter()
    .enumerate()
    {
        redis.run(&format!(
            "ACL SETUSER u{user} on >secret {} {without}",
            documented_rights()
        ));
        let url = redis.url().replace("//", &format!("//u{user}:secret@"));
        Replica::start(&fleet(&url), pool("vendor"), 1)
            .until_problem(cause)
            .await;
    }
    assert_eq!(redis.try_run("DBSIZE"), Ok(0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_login_that_expires_is_renewed_on_the_open_connection() {
    let rights = documented_rights();
    let redis = Redis::start(&format!(
        "user ann on >first {rights}\nuser bob on >second {rights}"
    ));
    let login = Arc::new(Mutex::new(Ok(("ann", "first"))));
    let give = |next| *login.lock().unwrap() = next;
    let given = login.clone();
    let fleet = fleet(&redis.url()).credentials(move || {
        let login = *given.lock().unwrap();
        let valid_for = Duration::from_secs(2);
        async move { login.map(|(user, word)| Credentials::new(user, word, valid_for)) }
    });
    let replica = Replica::ready(&fleet.unwrap(), pool("vendor"), 1).await;
    let client_of = |user: &str| {
        let clients: String = redis.try_run("CLIENT LIST").unwrap();
        let client = clients
            .lines()
            .find(|line| line.contains(&format!("user={user}")));
        client.map(|line| line.split(' ').next().unwrap().to_owned())
    };
    let first = client_of("ann");
    give(Ok(("bob", "second")));
    eventually(|| client_of("bob").is_some()).await;
    assert_eq!(client_of("bob"), first);

    give(Err("the token service is down"));
    redis.run("ACL DELUSER bob");
    replica.until_problem("the token service is down").await;
    give(Ok(("ann", "hunter2")));
    replica.until_problem("WRONGPASS").await;
    assert!(!format!("{:?}", replica.cap).contains("hunter2"));
    give(Ok(("ann", "first")));
    drop(replica.take(1).await);
    replica.until(|status| status.connected).await;
}

/// Writes `NAME.key` and `NAME.pem`.
fn certify(folder: &Path, name: &str, options: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {options}"
    );
    let mut openssl = Command::new("openssl");
    let output = openssl
        .args(arguments.split_whitespace())
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// An authority, and a server's and a client's certificate from it.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new(for_name: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let leaf = format!(
            "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName={for_name}"
        );
        for (name, options) in [("ca", ""), ("server", &leaf), ("client", &leaf)] {
            certify(folder.path(), name, options);
        }
        Self(folder)
    }

    pub fn settings(&self, port: &Port) -> String {
        format!(
            "tls-port {}
             tls-cert-file {folder}/server.pem
             tls-key-file {folder}/server.key
             tls-ca-cert-file {folder}/ca.pem",
            port.number,
            folder = self.0.path().display(),
        )
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }
}

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn tls_checks_the_server_and_presents_a_certificate() {
    let (certificates, port) = (Certificates::new("IP:127.0.0.1"), Port::reserve());
    let _redis = Redis::start(&certificates.settings(&port));
    let read = |name| certificates.read(name);

    let doubting = fleet(&port.url().replace("redis", "rediss"));
    Replica::start(&doubting, pool("vendor"), 1)
        .until_problem("UnknownIssuer")
        .await;
    let nameless = doubting.root_certificates(read("ca.pem")).unwrap();
    Replica::start(&nameless, pool("vendor"), 1)
        .until_problem("")
        .await;
    assert!(
        nameless
            .clone()
            .client_certificate(read("client.pem"), read("ca.key"))
            .is_err()
    );

    let known = nameless.client_certificate(read("client.pem"), read("client.key"));
    drop(
        Replica::ready(&known.unwrap(), pool("vendor"), 1)
            .await
            .take(1)
            .await,
    );
}
