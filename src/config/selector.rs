//! `report --selector`: label matchers, as people type them.

use std::{fmt, str::FromStr};

use serde_json::Value;

const FORM: &str = r#"give matchers such as cluster="east",site!="lab""#;
/// The longer come first.
const OPERATORS: [&str; 4] = ["=~", "!~", "!=", "="];

/// It prints as PromQL's matchers, each with a comma after it. Values are quoted anew, so they stay text.
#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<Matcher>);

#[derive(Clone, Debug)]
struct Matcher {
    name: String,
    operator: &'static str,
    value: String,
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let mut rest = text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(text).trim();
        let mut matchers = Vec::new();
        while !rest.is_empty() {
            let (matcher, after) = matcher(rest).ok_or(FORM)?;
            matchers.push(matcher);
            let after = after.trim_start();
            rest = if after.is_empty() { after } else { after.strip_prefix(',').ok_or(FORM)?.trim_start() };
        }
        Ok(Self(matchers))
    }
}

/// With the text after it.
fn matcher(text: &str) -> Option<(Matcher, &str)> {
    let name_end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|&end| end > 0)?;
    let (name, rest) = text.split_at(name_end);
    let rest = rest.trim_start();
    let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator))?;
    let (value, after) = value(rest[operator.len()..].trim_start())?;
    Some((Matcher { name: name.into(), operator, value }, after))
}

/// A shell takes the quotes off `cluster="east"`, so a value may lack them.
fn value(text: &str) -> Option<(String, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let value = strings.next()?.ok()?;
        return Some((value, &text[strings.byte_offset()..]));
    }
    if let Some(quoted) = text.strip_prefix('\'') {
        return quoted.split_once('\'').map(|(value, after)| (value.into(), after));
    }
    let (value, after) = text.split_at(text.find(',').unwrap_or(text.len()));
    Some((value.trim_end().into(), after))
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Matcher { name, operator, value } in &self.0 {
            // A JSON string is a valid one in PromQL.
            write!(out, "{name}{operator}{},", Value::from(value.as_str()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn matchers_are_read_with_any_quotes_and_printed_so_that_they_read_the_same() {
        let printed = |text: &str| text.parse::<Selector>().map(|selector| selector.to_string());
        let usual = r#"cluster="east",site!~"a,b","#;
        for text in [usual, r#" { cluster = east , site !~ 'a,b' } "#] {
            assert_eq!(printed(text).as_deref(), Ok(usual));
        }
        assert!(printed("east").is_err() && printed(r#"a="b"} or up{c="d""#).is_err());
        for once in mutations(usual.as_bytes()).flat_map(|bytes| printed(&String::from_utf8_lossy(&bytes))) {
            assert_eq!(printed(&once), Ok(once));
        }
    }
}
