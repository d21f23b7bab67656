#[test]
fn greet() {
    assert_eq!(greeting::greet("ada"), "Hello, Ada");
}
