//! Walks a paged list.

use std::cell::Cell;
use std::collections::HashSet;

use futures_util::future::OptionFuture;

use crate::failure::{Exit, Failure};
use crate::http::OVER_THE_LIMIT;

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

/// How many items to ask for. It shrinks where they turn out too large for one reply.
pub struct PageSize(Cell<u16>);

impl PageSize {
    /// EC2 takes no less.
    const SMALLEST: u16 = 5;

    pub fn new(size: u16) -> Self {
        Self(Cell::new(size))
    }

    pub async fn fit<T>(
        &self,
        fetch: impl AsyncFn(u16) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        loop {
            let size = self.0.get();
            match fetch(size).await {
                Err(it) if it.message.contains(OVER_THE_LIMIT) && size > Self::SMALLEST => {
                    self.0.set((size / 4).max(Self::SMALLEST));
                    log::info!("asking for {} items a page", self.0.get());
                }
                other => return other,
            }
        }
    }
}
