//! The keys of `[measure]`.

use blastema_diagnostics::Problem;

use super::{Kind, Measure};
use crate::document::{Item, Table};
use crate::pacing::Beats;
use crate::{Formula, Given};

const KINDS: [(&str, Kind); 9] = [
    ("crossing", Kind::Crossing { upward: true }),
    ("apd", Kind::Duration { fraction: Some(0.9) }),
    ("peak", Kind::Peak),
    ("minimum", Kind::Minimum),
    ("mean", Kind::Mean),
    ("max_slope", Kind::MaxSlope),
    ("integral", Kind::Integral),
    ("spikes", Kind::Spikes),
    ("final", Kind::Final),
];

pub(crate) fn measures(table: Table, pacing: Option<&Beats>) -> Vec<Measure> {
    table.entries().iter().filter_map(|item| measure(item, pacing)).collect()
}

fn measure(item: &Item, pacing: Option<&Beats>) -> Option<Measure> {
    if crate::Label::RESERVED.contains(&item.key.as_str()) {
        item.report("the table of measures has a column of this name already");
    }
    let mut table = item.table()?;
    let named: Vec<_> = KINDS.iter().filter_map(|&(key, kind)| Some((table.optional(key)?, kind))).collect();
    let [(variable, kind)] = &named[..] else {
        item.report(format!("name the variable with exactly one of {}", KINDS.map(|(key, _)| key).join(", ")));
        return None;
    };
    let formula = |item: Option<Item>| item.and_then(|item| item.numeric::<Formula>());
    let (kind, threshold) = match *kind {
        Kind::Crossing { .. } => {
            let upward = table.optional("direction").and_then(|item| {
                item.checked(match item.text()?.value.as_str() {
                    direction @ ("up" | "down") => Ok(direction == "up"),
                    _ => Err(Problem::new("expected `up` or `down`")),
                })
            });
            (Kind::Crossing { upward: upward.is_none_or(|upward| upward.value) }, table.required("threshold"))
        }
        Kind::Spikes => (Kind::Spikes, table.required("threshold")),
        Kind::Duration { .. } => match table.optional("level") {
            Some(level) => (Kind::Duration { fraction: None }, Some(level)),
            None => {
                let percent = table.optional("percent").and_then(|item| {
                    let percent = Some(item.real()?).filter(|percent| *percent > 0.0 && *percent <= 100.0);
                    item.checked(percent.ok_or_else(|| Problem::new("it must be above 0 and at most 100")))
                });
                let own = percent.map(|percent| Kind::Duration { fraction: Some(percent.value / 100.0) });
                (own.unwrap_or(*kind), table.optional("threshold"))
            }
        },
        kind => (kind, None),
    };
    let (from, to) = (formula(table.optional("from")), formula(table.optional("to")));
    let mut period = formula(table.optional("period"));
    if let Some(item) = table.optional("per_beat").filter(|item| item.flag() == Some(true) && period.is_none()) {
        period = pacing.map(|pacing| pacing.time(1).map(Formula::Amount));
        if period.is_none() {
            item.report("without [pacing], give the `period` of the beats");
        }
    }
    let beats = table.optional("beats").and_then(|item| {
        if period.is_none() || to.is_some() {
            item.report("this goes with `period` or `per_beat`, in the place of `to`");
        }
        Some(item.whole(1)?.value)
    });
    table.finish();
    Some(Measure {
        name: item.key.clone(),
        variable: Given { origin: item.given(()).origin, ..variable.text()? },
        kind,
        threshold: formula(threshold),
        from: from.or_else(|| pacing.map(|pacing| pacing.time(pacing.before).map(Formula::Amount))),
        to,
        period,
        beats,
    })
}
