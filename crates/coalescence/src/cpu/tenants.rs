//! Who is in each cell, and drawing a cell in proportion to its rate of events.

use std::collections::HashMap;

use super::demes::{Demes, Site};

const FAN: usize = 8;

/// What is drawn depends only on who is where and in what order, so a pause changes nothing.
pub(super) struct Tenants<'a> {
    demes: &'a Demes<'a>,
    inside: Vec<Vec<u32>>,
    /// The occupied cells beyond infinite edges. Each has the leaf of its first tenant, after those of the cells inside.
    outside: HashMap<Site, Vec<u32>>,
    /// The cell of each of those first tenants.
    sites: Vec<Site>,
    tree: Tree,
}

impl<'a> Tenants<'a> {
    pub fn new(demes: &'a Demes<'a>, individuals: usize) -> Self {
        let sites = vec![0; if demes.is_unbounded() { individuals } else { 0 }];
        let tree = Tree::new(demes.count() + sites.len());
        Self { demes, inside: vec![vec![]; demes.count()], outside: HashMap::new(), sites, tree }
    }

    /// Edits the lineages of a cell, and gives it the `rate` of as many as it then has.
    #[inline(always)]
    pub fn change<R>(
        &mut self,
        site: Site,
        edit: impl FnOnce(&mut Vec<u32>) -> R,
        rate: impl FnOnce(usize) -> f64,
    ) -> R {
        if let Some(at) = self.demes.index(site) {
            let edited = edit(&mut self.inside[at]);
            self.tree.set(at, rate(self.inside[at].len()));
            return edited;
        }
        let ids = self.outside.entry(site).or_default();
        if let Some(&first) = ids.first() {
            self.tree.set(self.inside.len() + first as usize, 0.0);
        }
        let edited = edit(ids);
        match ids.first() {
            Some(&first) => {
                self.sites[first as usize] = site;
                self.tree.set(self.inside.len() + first as usize, rate(ids.len()));
            }
            None => _ = self.outside.remove(&site),
        }
        edited
    }

    /// Adds a lineage and leaves its cell's rate to be set later.
    pub fn admit(&mut self, site: Site, id: u32) {
        match self.demes.index(site) {
            Some(at) => self.inside[at].push(id),
            None => self.outside.entry(site).or_default().push(id),
        }
    }

    /// The sum of the rates.
    pub fn total(&self) -> f64 {
        self.tree.total
    }

    /// The cell at a fraction of the total.
    #[inline(always)]
    pub fn find(&self, fraction: f64) -> Site {
        let leaf = self.tree.find(fraction);
        leaf.checked_sub(self.inside.len()).map_or_else(|| self.demes.site(leaf), |id| self.sites[id])
    }

    /// The cells that have lineages, in a fixed order.
    pub fn occupied(&self) -> impl Iterator<Item = (Site, &[u32])> {
        let mut outside: Vec<_> = self.outside.iter().map(|(&site, ids)| (site, &ids[..])).collect();
        outside.sort_unstable();
        let inside = self.inside.iter().enumerate().filter(|(_, ids)| !ids.is_empty());
        inside.map(|(at, ids)| (self.demes.site(at), &ids[..])).chain(outside)
    }
}

/// Sums over the cells' rates. Each is added up afresh from its children, so none depends on history.
struct Tree {
    levels: Vec<Vec<[f64; FAN]>>,
    total: f64,
}

impl Tree {
    fn new(leaves: usize) -> Self {
        let sizes = std::iter::successors(Some(leaves.div_ceil(FAN)), |&nodes| {
            (nodes > 1).then(|| nodes.div_ceil(FAN))
        });
        Self { levels: sizes.map(|nodes| vec![[0.0; FAN]; nodes]).collect(), total: 0.0 }
    }

    fn set(&mut self, mut at: usize, mut sum: f64) {
        for level in &mut self.levels {
            let node = &mut level[at / FAN];
            node[at % FAN] = sum;
            (at, sum) = (
                at / FAN,
                ((node[0] + node[4]) + (node[1] + node[5])) + ((node[2] + node[6]) + (node[3] + node[7])),
            );
        }
        self.total = sum;
    }

    /// The leaf at a fraction of the total. Rounding never leads to an empty one.
    fn find(&self, fraction: f64) -> usize {
        let (mut at, mut left) = (0, fraction * self.total);
        for level in self.levels.iter().rev() {
            let (mut child, mut before, mut sum) = (0, 0.0, 0.0);
            for (i, &rate) in level[at].iter().enumerate() {
                (child, before) = if (rate > 0.0) & (sum <= left) { (i, sum) } else { (child, before) };
                sum += rate;
            }
            (at, left) = (at * FAN + child, left - before);
        }
        at
    }
}
