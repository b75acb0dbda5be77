//! A runaway export never takes the connections of ordinary queries.
//!
//! It uses the server at `DATABASE_URL`, or starts one from the installed PostgreSQL programs.

mod cluster;

use std::time::Duration;

use bulkhead_core::{Held, Pool, bulkhead};
use bulkhead_examples::Error;
use futures::future::join_all;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool, Postgres};
use tokio::time::{Instant, interval, timeout};

const CONNECTIONS: u32 = 55;
const FLOOD: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_millis(50);
const EXPORT: &str = "SELECT pg_sleep(60)";

#[bulkhead(pool = "transactions", parent = "db", reserved = 50, max = 50)]
async fn transact(db: &PgPool) -> Result<(), Error> {
    unguarded_transaction(db).await
}

/// sqlx keeps a dropped connection busy until its query ends. With `detach` the permit stays taken
/// for just as long, however soon the caller gives up.
#[bulkhead(pool = "exports", parent = "db", reserved = 5, max = 5, detach)]
async fn export(db: PgPool) -> Result<(), Error> {
    unguarded_export(db).await
}

/// The mistake: a caller that times out frees the permit, but not the connection.
#[bulkhead(pool = "exports")]
async fn export_without_detach(db: PgPool) -> Result<(), Error> {
    unguarded_export(db).await
}

/// The same mistake: this timeout ends the detached work, and leaves the query running.
#[bulkhead(pool = "exports", detach)]
async fn export_with_timeout_inside(db: PgPool) -> Result<(), Error> {
    timeout(PATIENCE, unguarded_export(db)).await?
}

/// A connection that leaves the function takes its permit along. So can a stream of rows.
#[bulkhead(pool = "exports", permit = slot)]
async fn export_connection(db: &PgPool) -> Result<Held<PoolConnection<Postgres>>, Error> {
    Ok(slot.hold(db.acquire().await?))
}

async fn unguarded_transaction(db: &PgPool) -> Result<(), Error> {
    let mut transaction = db.begin().await?;
    sqlx::query("SELECT 1").execute(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}

async fn unguarded_export(db: PgPool) -> Result<(), Error> {
    sqlx::query(EXPORT).execute(&db).await?;
    Ok(())
}

#[derive(Clone, Copy, Debug)]
enum Design {
    NoBulkheads,
    WithoutDetach,
    TimeoutInside,
    WithDetach,
}

const MISTAKES: [Design; 3] = [
    Design::NoBulkheads,
    Design::WithoutDetach,
    Design::TimeoutInside,
];

#[derive(Debug)]
struct Outcome {
    most_exports_on_the_server: i64,
    committed: usize,
    failed: usize,
}

/// Starts `call` every `period` for the length of the flood, or as often as it can.
async fn repeat<T>(period: Duration, mut call: impl AsyncFnMut() -> T) -> Vec<T> {
    let (end, mut ticks, mut results) = (Instant::now() + FLOOD, interval(period), Vec::new());
    while Instant::now() < end {
        ticks.tick().await;
        results.push(call().await);
    }
    results
}

async fn connect(options: PgConnectOptions) -> Result<PgPool, Error> {
    // Only the server can end a query and so free its connection.
    let options = options.options([("statement_timeout", "2s")]);
    let pool = PgPoolOptions::new()
        .max_connections(CONNECTIONS)
        .min_connections(CONNECTIONS);
    Ok(pool
        .acquire_timeout(Duration::from_secs(30))
        .connect_with(options)
        .await?)
}

async fn flood(url: &str, design: Design) -> Result<Outcome, Error> {
    let application = format!("bulkhead-{}-{design:?}", std::process::id());
    let db = connect(
        url.parse::<PgConnectOptions>()?
            .application_name(&application),
    )
    .await?;
    let mut observer = PgConnection::connect(url).await?;
    let period = Duration::from_millis(20);

    let impatient_export = async || {
        let db = db.clone();
        let call = async {
            match design {
                Design::NoBulkheads => unguarded_export(db).await,
                Design::WithoutDetach => export_without_detach(db).await,
                Design::TimeoutInside => export_with_timeout_inside(db).await,
                Design::WithDetach => export(db).await,
            }
        };
        timeout(PATIENCE, call).await.is_ok()
    };
    let transaction = async || {
        let call = async {
            match design {
                Design::NoBulkheads => unguarded_transaction(&db).await,
                _ => transact(&db).await,
            }
        };
        matches!(timeout(Duration::from_secs(1), call).await, Ok(Ok(())))
    };
    let count_exports = async || {
        let count = "SELECT count(*) FROM pg_stat_activity \
                     WHERE application_name = $1 AND query = $2 AND state = 'active'";
        let count = sqlx::query_scalar::<_, i64>(count)
            .bind(&application)
            .bind(EXPORT);
        count.fetch_one(&mut observer).await
    };
    let (_, transactions, samples) = tokio::join!(
        join_all((0..20).map(|_| repeat(period, impatient_export))),
        join_all((0..10).map(|_| repeat(period, transaction))),
        repeat(period, count_exports),
    );
    db.close().await;

    let samples = samples.into_iter().collect::<Result<Vec<_>, _>>()?;
    let count = |wanted| {
        transactions
            .iter()
            .flatten()
            .filter(|&&ok| ok == wanted)
            .count()
    };
    Ok(Outcome {
        most_exports_on_the_server: samples.into_iter().max().unwrap_or(0),
        committed: count(true),
        failed: count(false),
    })
}

/// The permits in use while a connection is held outside its function, and after it is dropped.
async fn hold_a_connection(url: &str, total: &Pool) -> Result<[usize; 2], Error> {
    total.drained().await;
    let db = PgPool::connect(url).await?;
    let mut connection = export_connection(&db).await?;
    connection.ping().await?;
    let while_held = total.stats().in_use;
    drop(connection);
    Ok([while_held, total.stats().in_use])
}

fn divide_the_connections() -> Result<Pool, Error> {
    let total = Pool::builder("db").max(CONNECTIONS as usize).register()?;
    bulkhead_core::check()?;
    Ok(total)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let server = cluster::Server::find_or_start()?;
    let total = divide_the_connections()?;
    println!("{CONNECTIONS} connections, flooded with slow exports whose callers time out:");
    for design in MISTAKES.into_iter().chain([Design::WithDetach]) {
        let Outcome {
            most_exports_on_the_server,
            committed,
            failed,
        } = flood(&server.url, design).await?;
        println!(
            "  {:14} up to {most_exports_on_the_server:2} exports on the server; transactions: \
             {committed:4} committed, {failed:2} failed",
            format!("{design:?}"),
        );
    }
    let [held, dropped] = hold_a_connection(&server.url, &total).await?;
    println!("Permits in use while a connection is held: {held}. Once it is dropped: {dropped}.");
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs or DATABASE_URL"]
async fn detached_exports_never_take_the_connections_of_transactions() {
    let server = cluster::Server::find_or_start().unwrap();
    let total = divide_the_connections().unwrap();

    let guarded = flood(&server.url, Design::WithDetach).await.unwrap();
    assert_eq!((guarded.most_exports_on_the_server, guarded.failed), (5, 0));
    assert!(guarded.committed > 0);
    assert_eq!(
        hold_a_connection(&server.url, &total).await.unwrap(),
        [1, 0]
    );

    for design in MISTAKES {
        let outcome = flood(&server.url, design).await.unwrap();
        assert!(
            outcome.most_exports_on_the_server > 5,
            "{design:?}: {outcome:?}"
        );
    }
}
