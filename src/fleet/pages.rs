//! Walks a paged list.

use std::collections::HashSet;

use futures_util::future::OptionFuture;

use crate::failure::{Exit, Failure};

const ITEMS_BETWEEN_YIELDS: usize = 16;

/// Some items, and the token or link for those after them.
pub type Page<T> = (Vec<T>, Option<String>);

/// Gives `take` each item of each page, while the next page is on its way. A page may be empty:
/// only a missing token ends the list.
pub async fn each_item<T>(
    fetch: impl AsyncFn(Option<String>) -> Result<Page<T>, Failure>,
    mut take: impl AsyncFnMut(T),
) -> Result<(), Failure> {
    let mut tokens = HashSet::new();
    let mut page = Some(fetch(None).await);
    while let Some((items, token)) = page.transpose()? {
        let token = token.filter(|token| !token.is_empty());
        if token.clone().is_some_and(|token| !tokens.insert(token)) {
            return Err(Exit::Temporary.because("the list's pages go round in a circle"));
        }
        let take_all = async {
            for (index, item) in items.into_iter().enumerate() {
                // There is one thread, and the connection needs its turn on it.
                if index % ITEMS_BETWEEN_YIELDS == 0 {
                    tokio::task::yield_now().await;
                }
                take(item).await;
            }
        };
        let next = OptionFuture::from(token.map(|token| fetch(Some(token))));
        (page, ()) = tokio::join!(next, take_all);
    }
    Ok(())
}
