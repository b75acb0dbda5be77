//! A pool that counts bytes keeps large uploads from taking all the memory.

use std::time::Duration;

use bulkhead_core::{Held, Rejected, Stats, bulkhead};
use bulkhead_examples::Error;
use futures::future::join_all;

const MIB: usize = 1 << 20;

/// The permit leaves with the buffer, so the bytes count for as long as they exist.
#[bulkhead(
    pool = "upload-bytes", max = 64 * MIB, queue = 32, max_wait = "5s",
    weight = length, permit = budget,
)]
async fn receive(length: usize) -> Result<Held<Vec<u8>>, Rejected> {
    Ok(budget.hold(vec![1; length]))
}

async fn upload(length: usize) -> Result<(), Rejected> {
    let buffer = receive(length).await?;
    // Stands for writing it to storage.
    tokio::time::sleep(Duration::from_millis((buffer.len() / MIB) as u64)).await;
    Ok(())
}

/// One upload that can never fit, and then thirty at once that come to 465 MiB.
async fn rush() -> Result<(Vec<Rejected>, Stats), Error> {
    let sizes = [100].into_iter().chain(1..=30);
    let results = join_all(sizes.map(|size| upload(size * MIB))).await;
    let pool = bulkhead_core::pool("upload-bytes").ok_or("no such pool")?;
    Ok((
        results.into_iter().filter_map(Result::err).collect(),
        pool.stats(),
    ))
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let (rejections, stats) = rush().await?;
    println!("{} uploads were stored.", stats.admitted);
    for rejected in rejections {
        println!("One was refused: {rejected}.");
    }
    println!(
        "Peak bytes held: {} of a budget of {}.",
        stats.peak, stats.max
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn uploads_wait_for_memory_and_never_pass_the_budget() {
    let (rejections, stats) = rush().await.unwrap();
    let reasons: Vec<_> = rejections.iter().map(Rejected::reason).collect();
    assert_eq!(reasons, [bulkhead_core::Reason::Oversized]);
    assert_eq!((stats.admitted, stats.in_use), (30, 0));
    assert!((55 * MIB..=64 * MIB).contains(&stats.peak));
}
