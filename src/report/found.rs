//! What a report is made from.

use super::{coverage::Coverage, row::Row};

pub struct Found {
    /// They are made one at a time, since a fleet's would not fit in memory.
    pub rows: Box<dyn Iterator<Item = Row>>,
    /// Where they are from, as in "no job 7 in this node's ledger".
    pub place: String,
    pub coverage: Option<Coverage>,
    /// What the reader must know to trust the figures.
    pub notes: Vec<String>,
    /// What to try if there are no rows.
    pub hint: &'static str,
}

impl Default for Found {
    fn default() -> Self {
        Self { rows: Box::new(std::iter::empty()), place: String::new(), coverage: None, notes: Vec::new(), hint: "" }
    }
}
