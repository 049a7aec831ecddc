//! Reads a list to its end, or fails.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{Answer, Client, Reply};

const MOST_PAGES: usize = 1000;

pub fn check_page_count(pages: usize) -> Answer<()> {
    if pages < MOST_PAGES {
        return Ok(());
    }
    Err(format!("a list goes on for more than {MOST_PAGES} pages; narrow the workflow's filter").into())
}

/// How a list shows that there is more of it.
#[derive(Clone, Copy)]
pub enum Pages {
    /// By a `Link` header.
    Linked,
    /// Not at all: `page` counts up until one is empty. The path must have a query.
    Numbered,
}

struct Page {
    url: String,
    rows: Vec<Value>,
    total: Option<usize>,
    next: Option<String>,
}

impl Client {
    pub fn list<T: DeserializeOwned>(&self, path: &str, pages: Pages) -> Answer<Vec<T>> {
        self.list_at(path, pages, "")
    }

    /// A list that each page holds at the JSON `pointer`.
    pub fn list_at<T: DeserializeOwned>(&self, path: &str, pages: Pages, pointer: &str) -> Answer<Vec<T>> {
        self.rows(&self.walk(path, pages, pointer, |_| false)?)
    }

    /// The start of a linked list, up to the page with a row that is `enough`.
    pub fn list_until<T: DeserializeOwned>(&self, path: &str, enough: impl Fn(&Value) -> bool) -> Answer<Vec<T>> {
        self.rows(&self.walk(path, Pages::Linked, "", enough)?)
    }

    /// A linked list from which nothing may be missing. When a row leaves an early page, another slips
    /// across the boundary unseen, so those pages are read again.
    pub fn whole_list<T: DeserializeOwned>(&self, path: &str) -> Answer<Vec<T>> {
        let pages = self.walk(path, Pages::Linked, "", |_| false)?;
        let ids = |page: &Page| page.rows.iter().map(|row| row["id"].clone()).collect::<Vec<_>>();
        for page in &pages[..pages.len().saturating_sub(1)] {
            if ids(page) != ids(&self.page(&page.url, "")?) {
                return Err(format!("{}'s list changed while it was being read", self.service).into());
            }
        }
        let rows: Vec<T> = self.rows(&pages)?;
        match pages.last().and_then(|page| page.total).filter(|total| *total > rows.len()) {
            Some(total) => {
                let (service, given) = (self.service, rows.len());
                Err(format!("{service} gave only {given} of {total} rows; narrow the workflow's filter").into())
            }
            None => Ok(rows),
        }
    }

    /// The `nodes` of a GraphQL connection, whose `query` takes the cursor `$after`.
    pub fn nodes<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &str,
        mut with: Value,
        pointer: &str,
    ) -> Answer<Vec<T>> {
        let mut nodes = Vec::new();
        for pages in 0.. {
            check_page_count(pages)?;
            let data = self.graphql(path, query, with.clone())?;
            let connection = data.pointer(pointer).unwrap_or(&Value::Null);
            nodes.extend(self.read::<Vec<T>>(&connection["nodes"])?);
            if !self.read::<bool>(&connection["pageInfo"]["hasNextPage"])? {
                break;
            }
            let cursor = &connection["pageInfo"]["endCursor"];
            if cursor.is_null() || *cursor == with["after"] {
                return Err(self.stuck());
            }
            with["after"] = cursor.clone();
        }
        Ok(nodes)
    }

    pub fn stuck(&self) -> super::Failure {
        format!("{} says that a list goes on, but not where", self.service).into()
    }

    fn walk(&self, path: &str, style: Pages, pointer: &str, enough: impl Fn(&Value) -> bool) -> Answer<Vec<Page>> {
        let mut pages: Vec<Page> = Vec::new();
        let mut url = self.url(path)?;
        loop {
            check_page_count(pages.len())?;
            let page = match style {
                Pages::Linked => self.page(&url, pointer)?,
                Pages::Numbered => self.page(&format!("{url}&page={}", pages.len() + 1), pointer)?,
            };
            let repeats = pages.last().is_some_and(|last| last.rows == page.rows);
            let next = match style {
                Pages::Linked => page.next.clone().filter(|_| !page.rows.iter().any(&enough)),
                // A list that is not paged after all gives the same rows again.
                Pages::Numbered if page.rows.is_empty() || repeats => return Ok(pages),
                Pages::Numbered => Some(url),
            };
            pages.push(page);
            match next {
                Some(next) if pages.iter().any(|page| page.url == next) => return Err(self.stuck()),
                Some(next) => url = self.own(&next)?,
                None => return Ok(pages),
            }
        }
    }

    fn page(&self, url: &str, pointer: &str) -> Answer<Page> {
        let reply = self.fetch(url)?;
        let rows = match self.json(&reply)?.pointer_mut(pointer).map(Value::take) {
            Some(Value::Array(rows)) => rows,
            // Go writes an empty list as null.
            Some(Value::Null) if !reply.body.is_empty() => Vec::new(),
            other => self.read(&other.unwrap_or_default())?,
        };
        let total = reply.header("x-total-count").or(reply.header("x-total")).and_then(|total| total.parse().ok());
        Ok(Page { url: url.to_owned(), rows, total, next: next_link(&reply) })
    }

    fn rows<T: DeserializeOwned>(&self, pages: &[Page]) -> Answer<Vec<T>> {
        pages.iter().flat_map(|page| &page.rows).map(|row| self.read(row)).collect()
    }
}

fn next_link(reply: &Reply) -> Option<String> {
    let headers = reply.headers.get_all("link").iter().filter_map(|header| header.to_str().ok());
    let mut links = headers.flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, rest)| rest.replace('"', "").contains("rel=next")).map(|(url, _)| url.to_owned())
}

/// An `ETag` covers only the body, so a full last page looks unchanged when another comes after it.
pub(super) fn could_gain_a_page(url: &str, reply: &Reply) -> bool {
    let size = url.split(['?', '&']).find_map(|pair| pair.strip_prefix("per_page=")?.parse::<usize>().ok());
    let is_full = |size| serde_json::from_str::<Vec<IgnoredAny>>(&reply.body).is_ok_and(|rows| rows.len() >= size);
    next_link(reply).is_none() && size.is_some_and(is_full)
}
