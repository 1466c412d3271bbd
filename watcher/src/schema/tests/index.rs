use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::schema::Filter;

/// What `grid`'s three paths hold, or must hold.
type Lists = [Option<Vec<u32>>; 3];

fn filter([a, b, c]: &Lists, forced_a: Option<u32>) -> Filter {
    let query = "subscription($a: [ID], $b: [ID], $c: [ID]) { grid(a: $a, b: $b, c: $c) }";
    let variables = json!({ "a": a, "b": b, "c": c }).to_string();
    let forced = forced_a.map(|a| json!({ "a": a }).to_string());
    let prepared = SCHEMA.prepare(query, None, &variables, forced.as_deref());
    prepared.unwrap().filter
}

fn grid_event([a, b, c]: &Lists) -> Event {
    event(&json!({ "a": a, "b": b, "c": c }).to_string())
}

fn random_lists(rng: &mut Rng) -> Lists {
    [(); 3].map(|()| {
        let length = rng.choice([None, Some(0), Some(1), Some(1), Some(1), Some(3), Some(9)])??;
        Some((0..length).map(|_| rng.u32(..10)).collect())
    })
}

fn naively_matches(wanted: &Lists, forced_a: Option<u32>, found: &Lists) -> bool {
    let has = |path: usize, value: &u32| found[path].iter().flatten().any(|it| it == value);
    let holds = |path: usize| match &wanted[path] {
        Some(values) => values.iter().any(|value| has(path, value)),
        None => true,
    };
    (0..3).all(holds) && forced_a.is_none_or(|value| has(0, &value))
}

fn sorted(fill: impl FnOnce(&mut Vec<u32>)) -> Vec<u32> {
    let mut ids = Vec::new();
    fill(&mut ids);
    ids.sort_unstable();
    ids
}

#[test]
fn agrees_with_a_naive_matcher() {
    let topics = filter(&Lists::default(), None).topics().to_vec();
    let mut deliveries = 0;
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let mut index = Index::default();
        let mut live = BTreeMap::new();
        for _ in 0..300 {
            let id = rng.u32(..150);
            if let Some((_, _, filter)) = live.remove(&id) {
                index.remove(id, &filter);
            } else {
                let wanted = random_lists(&mut rng);
                let forced_a = (rng.u8(..4) == 0).then(|| rng.u32(..10));
                let filter = filter(&wanted, forced_a);
                // Removing the absent and inserting twice must both change nothing.
                index.remove(id, &filter);
                (0..rng.u8(1..=2)).for_each(|_| index.insert(id, &filter));
                live.insert(id, (wanted, forced_a, filter));
            }

            let (topic, found) = (rng.choice(&topics).unwrap(), random_lists(&mut rng));
            let expected: Vec<u32> = (live.iter())
                .filter(|(_, (wanted, forced_a, _))| naively_matches(wanted, *forced_a, &found))
                .map(|(id, _)| *id)
                .collect();
            let matched = sorted(|out| index.matches(topic, &grid_event(&found), out));
            assert_eq!(matched, expected, "seed {seed}");
            let everybody = sorted(|out| index.on_topic(topic, out));
            assert!(everybody.iter().eq(live.keys()), "seed {seed}");
            assert_eq!(index.has_topic(topic), !live.is_empty());
            deliveries += expected.len();
        }
        for (id, (_, _, filter)) in live {
            index.remove(id, &filter);
        }
        assert!(!topics.iter().any(|topic| index.has_topic(topic)));
    }
    assert!(deliveries > 1000);
}

/// How many filters an event is checked against, among 500.
fn candidates(filter_of: impl Fn(u32) -> Lists, found: &Lists) -> usize {
    let mut index = Index::default();
    for id in 0..500 {
        index.insert(id, &filter(&filter_of(id), None));
    }
    index.count_candidates(&grid_event(found))
}

#[test]
fn shared_values_add_no_candidates() {
    let found = [Some(vec![1]), Some(vec![7]), None];
    let tenant_and_user = |id| [Some(vec![1]), Some(vec![id]), None];
    assert_eq!(candidates(tenant_and_user, &found), 1);
    let both_shared = |id| [Some(vec![id / 20]), Some(vec![id % 20]), None];
    assert_eq!(candidates(both_shared, &found), 1);
    // The first subscriber cannot know which of its lists the others will share.
    let long_lists = |id| [Some((0..20).collect()), Some(vec![id, id + 1000]), None];
    assert_eq!(candidates(long_lists, &found), 2);
}

#[test]
fn long_lists_do_not_multiply() {
    let long: Lists = [(); 3].map(|()| Some((0..1000).collect()));
    let all_long = filter(&long, None);
    let mut index = Index::default();
    index.insert(1, &all_long);
    index.insert(
        2,
        &filter(&[Some(vec![1]), Some(vec![2]), Some(vec![3])], None),
    );
    let matched = sorted(|out| index.matches(&all_long.topics()[0], &grid_event(&long), out));
    assert_eq!(matched, [1, 2]);
}
