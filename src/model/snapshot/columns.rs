//! Named columns, each holding one field of every row of a table.
//!
//! A reader passes over the columns that it does not know, and leaves a figure whose column is absent as
//! `None`. So a new figure needs a new column, and no new version.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{damaged, decode_whole};
use crate::error::{Error, Result};

/// The most memory that the rows of a body may take, in bytes for each byte of the body. Real ones take about five.
const MEMORY_PER_BYTE: usize = 64;

/// A batch and all that it holds stay in the cache while its columns are moved.
const ROWS_PER_BATCH: usize = 256;

/// Transfers values between a model and its columns. The same calls serve for writing and for reading, so each method
/// takes mutable `places`: a writer stores what is in them, and a reader fills them.
pub enum Columns<'b> {
    Writing(Vec<(String, Vec<u8>)>),
    Reading { unread: BTreeMap<&'b str, &'b [u8]>, known: BTreeSet<String>, memory_left: usize },
}

impl<'b> Columns<'b> {
    pub fn writer() -> Self {
        Self::Writing(Vec::new())
    }

    pub fn reader(body: &'b [u8]) -> Result<Self> {
        Ok(Self::Reading {
            unread: decode_whole(body)?,
            known: BTreeSet::new(),
            memory_left: body.len().saturating_mul(MEMORY_PER_BYTE),
        })
    }

    pub fn is_reading(&self) -> bool {
        matches!(self, Self::Reading { .. })
    }

    /// Moves the columns of a large table, and of the tables within it, a batch of rows at a time.
    pub fn in_batches<T: Send>(
        &mut self,
        mut rows: Vec<&mut T>,
        transfer: impl Fn(&mut Columns<'_>, &mut [&mut T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut batches = Vec::from_iter(rows.chunks_mut(ROWS_PER_BATCH));
        if batches.is_empty() {
            // A table without rows still has its columns.
            batches.push(&mut []);
        }
        let Self::Writing(columns) = self else {
            // Each batch is read from where the last one ended, so reading is serial.
            return batches.into_iter().try_for_each(|rows| transfer(self, rows));
        };

        // Each batch writes the same columns in the same order, so their parts can be joined by position.
        let write_batch = |rows| {
            let mut part = Columns::writer();
            transfer(&mut part, rows)?;
            let Columns::Writing(columns) = part else { unreachable!("a writer stays one") };
            Ok(columns)
        };
        let parts = batches.into_par_iter().map(write_batch).collect::<Result<Vec<_>>>()?;
        let join_column = |(index, (name, _)): (usize, &(String, _))| {
            let pieces: Vec<&[u8]> = parts.iter().map(|part| &part[index].1[..]).collect();
            (name.clone(), pieces.concat())
        };
        columns.par_extend(parts[0].par_iter().enumerate().map(join_column));
        Ok(())
    }

    /// The body that holds what was written. A reader checks that it has used up the columns that it knows.
    pub fn finish(self) -> Result<Vec<u8>> {
        let columns = match self {
            Self::Writing(columns) => columns,
            Self::Reading { unread, known, .. } => {
                return match known.into_iter().find(|name| !unread[name.as_str()].is_empty()) {
                    Some(name) => Err(damaged(format_args!("{name} has too many values"))),
                    None => Ok(Vec::new()),
                };
            }
        };
        let mut body = postcard::to_stdvec(&columns.len()).map_err(Error::new)?;
        for (name, values) in columns {
            body = postcard::to_extend(&(name, values.len()), body).map_err(Error::new)?;
            body.extend(values);
        }
        Ok(body)
    }

    /// A field of a standard type that every snapshot has.
    pub fn field<'m, T: Serialize + DeserializeOwned + 'm>(
        &mut self,
        name: &str,
        places: impl IntoIterator<Item = &'m mut T>,
    ) -> Result<()> {
        let write = |place: &T, out| postcard::to_extend(place, out);
        self.column(name, places, write, |place, value| {
            *place = value;
            Ok(())
        })
    }

    /// A field that a snapshot may lack, because it is older than the field. It then keeps its default.
    pub fn optional<'m, T: Serialize + DeserializeOwned + 'm>(
        &mut self,
        name: &str,
        places: impl IntoIterator<Item = &'m mut T>,
    ) -> Result<()> {
        match self {
            Self::Reading { unread, .. } if !unread.contains_key(name) => Ok(()),
            _ => self.field(name, places),
        }
    }

    /// A field that is stored as its position in `choices`, a list that may only grow at its end.
    pub fn choice<'m, T: Copy + PartialEq + 'm>(
        &mut self,
        name: &str,
        choices: &[T],
        places: impl IntoIterator<Item = &'m mut T>,
    ) -> Result<()> {
        let write = |place: &T, out| match choices.iter().position(|choice| choice == place) {
            Some(position) => postcard::to_extend(&position, out),
            None => Err(postcard::Error::SerdeSerCustom),
        };
        let unknown = || Error::new(format_args!("holds a kind of {name} that is newer than this dbgstats; upgrade"));
        self.column(name, places, write, |place, position: usize| {
            *place = *choices.get(position).ok_or_else(unknown)?;
            Ok(())
        })
    }

    /// Moves the length of each list. Returns the rows of all the lists, whose fields are columns of their own.
    pub fn table<'m, T: Default + 'm>(
        &mut self,
        name: &str,
        lists: impl IntoIterator<Item = &'m mut Vec<T>>,
    ) -> Result<Vec<&'m mut T>> {
        let mut lists = Vec::from_iter(lists);
        let mut lengths: Vec<usize> = lists.iter().map(|list| list.len()).collect();
        self.field(name, &mut lengths)?;
        if let Self::Reading { memory_left, .. } = self {
            for (list, length) in lists.iter_mut().zip(lengths) {
                let left = memory_left.checked_sub(length.saturating_mul(size_of::<T>()));
                *memory_left = left.ok_or_else(|| damaged(format_args!("it counts more {name} than it holds")))?;
                list.reserve_exact(length);
                list.resize_with(length, T::default);
            }
        }
        Ok(lists.into_iter().flatten().collect())
    }

    fn column<'m, T: 'm, Stored: DeserializeOwned>(
        &mut self,
        name: &str,
        places: impl IntoIterator<Item = &'m mut T>,
        write: impl Fn(&T, Vec<u8>) -> postcard::Result<Vec<u8>>,
        read: impl Fn(&mut T, Stored) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Writing(columns) => {
                let values = places.into_iter().try_fold(Vec::new(), |out, place| write(place, out));
                columns.push((name.to_owned(), values.map_err(|cause| Error::new(format_args!("{name}: {cause}")))?));
            }
            Self::Reading { unread, known, .. } => {
                let rest = unread.get_mut(name).ok_or_else(|| damaged(format_args!("it lacks {name}")))?;
                known.insert(name.to_owned());
                for place in places {
                    let (value, after) = postcard::take_from_bytes(rest).map_err(damaged)?;
                    *rest = after;
                    read(place, value)?;
                }
            }
        }
        Ok(())
    }
}
