//! The pages, and the frame around them.

mod agents;
mod change;
mod diff;
mod log;
mod needs;
mod parts;
mod spend;
mod task;
mod thread;
mod work;

use axum::http::Uri;
use hivebus_client::Error;
use hivebus_contracts::fleet::Scope;
use maud::{DOCTYPE, Markup, html};

pub(crate) use self::diff::Diff;
use self::parts::button;
use crate::act::Deed;
use crate::desk::{Desk, State};
use crate::passes::Pass;

/// What an address shows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Page {
    Needs,
    Agents,
    Work,
    Task(String),
    Change(String),
    Thread(String),
    Spend(spend::Choice),
    Log(log::Search),
}

const SECTIONS: [(&str, &str); 5] = [
    ("/", "Needs you"),
    ("/agents", "Agents"),
    ("/work", "Work"),
    ("/spend", "Spend"),
    ("/log", "Log"),
];

impl Page {
    pub(crate) fn at(uri: &Uri) -> Option<Self> {
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let given = |name: &str| {
            let value = query.into_iter().find(|(key, _)| key == name)?.1;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        Some(match uri.path() {
            "/" => Self::Needs,
            "/agents" => Self::Agents,
            "/work" => Self::Work,
            "/task" => Self::Task(given("id")?),
            "/change" => Self::Change(given("id")?),
            "/thread" => Self::Thread(given("id")?),
            "/spend" => Self::Spend(spend::Choice::of(given)),
            "/log" => Self::Log(log::Search::of(given)),
            _ => return None,
        })
    }

    fn section(&self) -> (&'static str, &'static str) {
        SECTIONS[match self {
            Self::Needs => 0,
            Self::Agents => 1,
            Self::Work | Self::Task(_) | Self::Change(_) | Self::Thread(_) => 2,
            Self::Spend(_) => 3,
            Self::Log(_) => 4,
        }]
    }
}

/// A whole page. Without a body, the bus is away.
pub(crate) fn document(page: &Page, body: Option<Markup>) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.section().1) " · hivebus" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/page.css";
                script type="module" src="/page.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                p #away role="alert" hidden[body.is_some()] {
                    "The bus is away. This page may be out of date, and will catch up by itself."
                }
                div #live { (body.unwrap_or_default()) }
                p #said role="status" {}
            }
        }
    }
}

/// The part of a page that changes.
pub(crate) async fn body(desk: &Desk, pass: &Pass, page: &Page) -> Result<Markup, Error> {
    let header = header(desk.current().await?.state(), pass, page);
    let main = match page {
        Page::Needs => Ok(needs::page(desk.view().await.state(), pass)),
        Page::Agents => agents::page(desk, pass).await,
        Page::Work => work::page(desk, pass).await,
        Page::Task(id) => task::page(desk, pass, id).await,
        Page::Change(id) => Ok(change::page(desk, pass, id).await),
        Page::Thread(id) => thread::page(desk, id).await,
        Page::Spend(choice) => Ok(spend::page(&desk.view().await.state().board, *choice)),
        Page::Log(search) => log::page(desk, search).await,
    };
    let main = match main {
        Err(away @ Error::Unreachable(_)) => return Err(away),
        Err(error) => parts::empty("This cannot be shown", html! { (error) }),
        Ok(main) => main,
    };
    Ok(html! { (header) main #main { (main) } })
}

fn header(state: &State, pass: &Pass, page: &Page) -> Markup {
    let (fleet, waiting) = (state.board.fleet(), needs::Needs::of(state).count());
    html! {
        header #top {
            a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "hivebus" }
            nav aria-label="Sections" {
                @for section @ (path, name) in SECTIONS {
                    a href=(path) aria-current=[(section == page.section()).then_some("page")] {
                        (name)
                        @if path == "/" && waiting > 0 { span.count { (waiting) } }
                    }
                }
            }
            form #leave method="post" action="/leave" {
                span { (pass.person) " · " (pass.rank) }
                button.plain { "Sign out" }
            }
        }
        @for pause in fleet.pauses().iter().filter(|pause| !matches!(pause.scope, Scope::Agent(_))) {
            div.banner id={ "paused-" (pause.scope) } {
                span { strong { "Work is paused for " (pause.scope) ":" } " " (pause.reason) }
                (button(pass, Deed::resume(pause)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hivebus_mutants::mutants;

    use super::*;

    #[test]
    fn any_id_in_an_address_leads_back_to_its_page() {
        let valid =
            ["/task?id=t-1", "/thread?x=1&id=a%26b+c", "/log?entry=7&before=9", "/spend?by=repo"];
        mutants(&valid, |address, _| {
            let Ok(uri) = Uri::try_from(address) else { return false };
            let page = Page::at(&uri);
            if let Some(Page::Task(id) | Page::Thread(id)) = &page {
                let again = parts::address(uri.path(), &[("id", id)]);
                assert_eq!(Page::at(&again.parse().unwrap()), page);
            }
            page.is_some()
        });
    }
}
