//! What metrics and recording add to a call.

use std::hint::black_box;

use bulkhead_benches::{Driver, compare, time};
use bulkhead_core::sizing::Recording;
use bulkhead_core::{Pool, metrics};
use metrics_exporter_prometheus::PrometheusBuilder;

fn main() {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&[0.001, 1.0])
        .unwrap()
        .build_recorder();
    let scrape = recorder.handle();
    ::metrics::set_global_recorder(recorder).unwrap();

    let [unpublished, published, histograms, sized] =
        ["unpublished", "published", "histograms", "sized"]
            .map(|name| Pool::builder(name).max(8).register().unwrap());
    metrics::time_calls(&histograms);
    let _recording = Recording::start([sized.clone()]);

    let run = |pool: &Pool, calls| {
        scrape.run_upkeep();
        metrics::publish_pool(&published);
        let call = || pool.run(async { black_box(1) });
        time(|| Driver::AwaitedInALoop.drive(calls, true, call))
    };
    compare(
        "an admitted call, observed",
        100_000,
        &[
            ("not published", &|calls| run(&unpublished, calls)),
            ("counters and gauges", &|calls| run(&published, calls)),
            ("histograms too", &|calls| run(&histograms, calls)),
            ("recording for sizing", &|calls| run(&sized, calls)),
        ],
    );
}
