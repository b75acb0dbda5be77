//! What metrics and recording add to a call.

use std::hint::black_box;

use bulkhead_benches::{Driver, compare, on_threads};
use bulkhead_core::sizing::Recording;
use bulkhead_core::{Pool, metrics};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::time::Instant;

fn main() {
    let [unpublished, published, histograms, sized] =
        ["unpublished", "published", "histograms", "sized"]
            .map(|name| Pool::builder(name).max(8).register().unwrap());
    metrics::time_calls(&histograms);
    let _recording = Recording::start([sized.clone()]);

    let tables = |recorder: &str, upkeep: &dyn Fn()| {
        for threads in [1, 2] {
            let run = |pool: &Pool, calls| {
                upkeep();
                metrics::publish_pool(&published);
                let call = || pool.run(async { black_box(1) });
                on_threads(threads, |_| Driver::AwaitedInALoop.drive(calls, true, call))
            };
            let read_clock = |calls| (0..2 * calls).for_each(|_| _ = black_box(Instant::now()));
            compare(
                &format!("an admitted call, {recorder}, {threads} thread(s)"),
                100_000,
                &[
                    ("not published", &|calls| run(&unpublished, calls)),
                    ("counters and gauges", &|calls| run(&published, calls)),
                    ("histograms too", &|calls| run(&histograms, calls)),
                    ("recording for sizing", &|calls| run(&sized, calls)),
                    ("two clock readings alone", &|calls| {
                        on_threads(threads, |_| read_clock(calls))
                    }),
                ],
            );
        }
    };
    // Until one is installed, the facade has a recorder that does nothing.
    tables("a recorder that does nothing", &|| ());

    let prometheus = PrometheusBuilder::new().set_buckets(&[0.001, 1.0]).unwrap();
    let recorder = prometheus.build_recorder();
    let scrape = recorder.handle();
    ::metrics::set_global_recorder(recorder).unwrap();
    tables("the Prometheus recorder", &|| scrape.run_upkeep());
}
