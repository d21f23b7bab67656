use heck::ToTitleCase;

pub fn greet(name: &str) -> String {
    format!("Hello, {}", name.to_title_case())
}
