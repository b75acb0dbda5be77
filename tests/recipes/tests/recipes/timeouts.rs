#[path = "../../../../examples/postgres/cluster.rs"]
mod cluster;

use futures::future::join_all;
use sqlx::postgres::PgPoolOptions;
use tokio::time::timeout;
use tower::{ServiceBuilder, ServiceExt};

use crate::prelude::*;

recipe!("isolation", "read");

#[tokio::test(start_paused = true)]
async fn slow_tests_a_timeout_outside_the_guarded_call_and_not_one_inside() {
    let sandbox = Sandbox::new();
    let plain = Pool::builder("plain").max(1).register().unwrap();
    sandbox.pool("plain").slow(5 * SECOND);
    assert_eq!(plain.run(timeout(SECOND, async {})).await, Ok(Ok(())));
    assert!(timeout(SECOND, plain.run(async {})).await.is_err());

    let service = ServiceBuilder::new()
        .timeout(SECOND)
        .layer(bulkhead_core::tower::BulkheadLayer::new(plain.clone()))
        .service_fn(async |()| Ok::<_, io::Error>(()));
    assert!(service.oneshot(()).await.is_err());
    assert_eq!((plain.stats().admitted, plain.stats().in_use), (3, 0));
}

#[tokio::test]
async fn a_thread_on_a_silent_socket_keeps_its_permit_until_the_sockets_own_timeout() {
    let sandbox = Sandbox::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(silent.local_addr().unwrap()).unwrap();
    let start = Instant::now();
    assert!(timeout(SECOND / 100, read(socket)).await.is_err());
    let legacy = sandbox.pool("legacy");
    legacy.until(|stats| stats.in_use == 0).await;
    assert!(start.elapsed() > SECOND);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs or DATABASE_URL"]
async fn runaway_queries_keep_to_five_connections_and_give_them_back() {
    const RUNAWAY: &str = "SELECT pg_sleep(60), 'a runaway'";

    let sandbox = Sandbox::new();
    let server = cluster::Server::find_or_start().unwrap();
    Pool::builder("db").max(10).register().unwrap();
    let db = PgPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(5 * SECOND);
    let db = db.connect(&server.url).await.unwrap();
    let observer = sqlx::PgPool::connect(&server.url).await.unwrap();
    let running = async || {
        let count = "SELECT count(*) FROM pg_stat_activity WHERE query = $1 AND state = 'active'";
        let count = sqlx::query_scalar::<_, i64>(count).bind(RUNAWAY);
        count.fetch_one(&observer).await.unwrap()
    };

    // Callers give up after a second, so each round would add five if the permits left with them.
    let (mut most, start) = (0, Instant::now());
    while pool("exports").stats().admitted < 15 {
        let round = join_all([RUNAWAY; 20].map(|query| caller(db.clone(), query)));
        assert!(round.await.iter().all(Result::is_err));
        most = most.max(running().await);
        sqlx::query("SELECT 1").execute(&db).await.unwrap();
        sleep(SECOND / 20).await;
        assert!(start.elapsed() < 45 * SECOND, "no permit came back");
    }
    assert_eq!(most, 5);

    let exports = sandbox.pool("exports");
    exports.until(|stats| stats.in_use == 0).await;
    assert_eq!(running().await, 0);
    export(db.clone(), "SELECT 1").await.unwrap();
}
