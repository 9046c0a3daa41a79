//! The patterns of who lives where.

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use quadriga_coalescence::{Community, Fragment, Frame};

use super::to_slots;
use crate::arrays::slice;
use crate::convert::{Object, array, from_plain, shaped, to_plain};
use crate::error::{Error, Result, check_room};
use crate::work::{computed, detached};

#[pyclass(module = "quadriga._native", frozen)]
pub struct CoalescenceCommunity(Community);

#[pymethods]
impl CoalescenceCommunity {
    #[new]
    fn new(slots: PyReadonlyArrayDyn<u32>, species: PyReadonlyArrayDyn<u32>, frame: &Object) -> Result<Self> {
        if slots.shape() != [species.len(), 3] {
            return Err(Error::value("each individual needs a species, and a slot of x, y and i"));
        }
        let (slots, species): (Vec<_>, _) = (to_slots(slice(&slots)?).collect(), slice(&species)?);
        let (py, frame) = (frame.py(), from_plain::<Option<Frame>>("frame", frame)?);
        detached(py, || Community::new(frame.unwrap_or_else(|| Frame::around(&slots)), slots, species))
            .map(Self)
    }

    fn frame<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        to_plain(py, &self.0.frame())
    }

    fn abundances<'py>(&self, py: Python<'py>) -> Object<'py> {
        array(py, self.0.abundances().to_vec())
    }

    fn octaves<'py>(&self, py: Python<'py>) -> Object<'py> {
        array(py, self.0.octaves())
    }

    fn species_area(&self, py: Python<'_>) -> Result<Vec<(u64, u64, u64)>> {
        let curve = computed(py, || self.0.species_area())?;
        Ok(curve.iter().map(|point| (point.cells, point.individuals, point.richness)).collect())
    }

    fn distance_decay(&self, py: Python<'_>) -> Result<Vec<(u64, u64, f64)>> {
        let curve = computed(py, || self.0.distance_decay())?;
        Ok(curve.iter().map(|point| (point.distance, point.pairs, point.similarity)).collect())
    }

    fn diversity<'py>(
        &self,
        py: Python<'py>,
        fragments: Vec<[u64; 4]>,
    ) -> Result<(Object<'py>, f64, f64, u64)> {
        let fragments: Vec<_> =
            fragments.iter().map(|&[x, y, width, height]| Fragment { x, y, width, height }).collect();
        let found = detached(py, || self.0.diversity(&fragments))?;
        Ok((array(py, found.richness), found.alpha, found.beta, found.gamma))
    }

    fn picture<'py>(&self, py: Python<'py>, columns: u16, rows: u16) -> Result<Object<'py>> {
        let (columns, rows) = (columns.into(), rows.into());
        check_room("a picture", &[rows, columns], 16)?;
        let picture = computed(py, || self.0.picture(columns, rows))?;
        shaped(
            py,
            picture.into_iter().map(|species| species.map_or(-1, i64::from)).collect(),
            &[rows, columns],
        )
    }
}
