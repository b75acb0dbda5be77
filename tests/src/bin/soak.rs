//! `.ci/soak [OPERATIONS]`

fn main() -> Result<(), std::num::ParseIntError> {
    let operations = std::env::args()
        .nth(1)
        .map_or(Ok(100_000_000), |count| count.parse())?;
    println!("{}", bulkhead_tests::soak(operations).join("\n"));
    println!("{operations} operations: no cap was passed, the counters add up, and all is idle.");
    Ok(())
}
