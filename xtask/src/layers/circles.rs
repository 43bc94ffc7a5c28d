//! Finds sibling modules that use each other, directly or by way of others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::tree::{Use, short};

/// For each module, the siblings that it uses, with the uses. A module stands for all that lies within it.
type Graph<'a> = BTreeMap<&'a [String], BTreeMap<&'a [String], Vec<&'a Use>>>;

/// How many uses are quoted for each step of a circle.
const QUOTED: usize = 3;

pub(super) fn find(uses: &BTreeSet<Use>) -> Vec<String> {
    let mut graph = Graph::new();
    for each in uses {
        if let Some(fork @ 1..) = each.user.iter().zip(&each.home).position(|(user, home)| user != home) {
            graph.entry(&each.user[..=fork]).or_default().entry(&each.home[..=fork]).or_default().push(each);
        }
    }
    let circles: BTreeSet<_> = graph.keys().filter_map(|module| shortest_circle(&graph, module)).collect();
    circles.iter().map(|circle| describe(&graph, circle)).collect()
}

/// Starts with the least module, so that a circle is the same from wherever it is found.
fn shortest_circle<'a>(graph: &Graph<'a>, start: &'a [String]) -> Option<Vec<&'a [String]>> {
    let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut route) = routes.pop_front() {
        for &next in graph.get(route.last()?).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                let least = (0..route.len()).min_by_key(|&index| route[index])?;
                route.rotate_left(least);
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

fn describe(graph: &Graph, circle: &[&[String]]) -> String {
    let names: Vec<_> = circle.iter().map(|module| short(module)).collect();
    let steps = circle.iter().zip(circle.iter().cycle().skip(1));
    let quoted = steps.flat_map(|(user, used)| graph[user][used].iter().take(QUOTED));
    let lines: Vec<_> = quoted.map(|each| format!("\n    {each}")).collect();
    format!("{} use each other{}", names.join(" and "), lines.concat())
}
