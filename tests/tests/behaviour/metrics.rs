use bulkhead_core::metrics::{publish, publish_pool, time_calls};
use bulkhead_core::{Pool, UNLIMITED};
use bulkhead_testing::Sandbox;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn a_recorder_installed_late_sees_a_pool_that_is_already_saturated() {
    let _sandbox = Sandbox::new();
    let pool = sized(2).queue(1).register().unwrap();
    let _calls = [(); 3].map(|()| pool.claim().key("customer").enqueue().unwrap());
    assert!(pool.enqueue().is_err());
    Pool::builder("idle").max(UNLIMITED).register().unwrap();
    let trial = Pool::builder("trial")
        .max(0)
        .enforce(false)
        .build()
        .unwrap();
    drop(trial.try_acquire());
    publish();

    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        publish();
        publish();
        publish_pool(&trial);
    });
    let scrape = recorder.handle().render();
    let expected = [
        "# HELP bulkhead_limit ",
        "bulkhead_limit{pool=\"test\"} 2\n",
        "bulkhead_limit{pool=\"idle\"} inf\n",
        "bulkhead_in_use{pool=\"test\"} 2\n",
        "bulkhead_queued{pool=\"test\"} 1\n",
        "bulkhead_admitted_total{pool=\"test\"} 2\n",
        "bulkhead_rejected_total{pool=\"test\",reason=\"queue_full\"} 1\n",
        "bulkhead_rejected_total{pool=\"test\",reason=\"full\"} 0\n",
        "bulkhead_would_reject_total{pool=\"trial\"} 1\n",
    ];
    assert_says(&scrape, &expected);
    assert!(!scrape.contains("customer") && !scrape.contains("seconds"));
}

#[tokio::test(start_paused = true)]
async fn histograms_record_waiting_and_holding_once_they_are_asked_for() {
    let pool = sized(1).queue(1).build().unwrap();
    pool.run(async {}).await.unwrap();
    time_calls(&pool);
    time_calls(&pool);
    pool.run(async {}).await.unwrap();

    let recorder = PrometheusBuilder::new().build_recorder();
    let _recorder = metrics::set_default_local_recorder(&recorder);
    let hold = |millis| pool.run(async move { sleep(ms(millis)).await });
    tokio::try_join!(hold(250), hold(500)).unwrap();
    let expected = [
        "bulkhead_wait_seconds_sum{pool=\"test\"} 0.25\n",
        "bulkhead_wait_seconds_count{pool=\"test\"} 2\n",
        "bulkhead_hold_seconds_sum{pool=\"test\"} 0.75\n",
        "bulkhead_hold_seconds_count{pool=\"test\"} 2\n",
    ];
    assert_says(&recorder.handle().render(), &expected);
}
