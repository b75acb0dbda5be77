//! Passwords, ACL users and TLS.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::outages::{survives, until_rebuilt};
use crate::redis_server::{Port, Redis};
use crate::support::{Replica, fleet, log_of, pool};

/// As the documentation of `Fleet` lists them.
fn documented_rights() -> String {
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

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn tls_checks_the_server_and_presents_a_certificate() {
    let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                -addext subjectAltName=IP:127.0.0.1";
    for (name, options) in [("ca", ""), ("server", leaf), ("client", leaf)] {
        certify(folder.path(), name, options);
    }
    let _redis = Redis::start(&format!(
        "tls-port {}
         tls-cert-file {folder}/server.pem
         tls-key-file {folder}/server.key
         tls-ca-cert-file {folder}/ca.pem",
        port.number,
        folder = folder.path().display(),
    ));
    let read = |name| fs::read(folder.path().join(name)).unwrap();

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
