//! Compile errors. `TRYBUILD=overwrite` updates the expected output.

#[test]
fn each_mistake_is_underlined_with_its_fix() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
