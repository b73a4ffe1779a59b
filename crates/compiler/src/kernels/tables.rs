//! Interpolates in a table, and falls back on the function as written.

use blastema_device::{BufferRole, BufferSpec};
use blastema_kernel::{Term, Type};
use blastema_model::ClassId;

use super::Generator;
use super::writer::{Site, Writer};
use crate::equations::graph::Lookup;
use crate::tables::entry;

impl Generator<'_> {
    /// The buffer that holds all tables, and where one starts in it.
    fn place_table(&mut self, class: ClassId, table: u32) -> blastema_device::Place {
        if let Some(&place) = self.lookup_tables.get(&(class, table)) {
            return place;
        }
        let buffer = self.lookup_tables.values().next().map(|place| place.buffer).unwrap_or_else(|| {
            let spec = BufferSpec { element: Type::I64, length: 0, role: BufferRole::Constant };
            self.layout.add_buffer("tables".into(), spec)
        });
        let place = self.layout.append_to(buffer, &self.equations.class(class).tables[table as usize].entries());
        self.lookup_tables.insert((class, table), place);
        place
    }
}

impl<'b> Writer<'_, 'b> {
    /// `operands` are the abscissa and the switches.
    pub fn lookup(&mut self, site: &Site<'b>, lookup: Lookup, operands: &[Term<'b>]) -> Term<'b> {
        let (b, table) = (self.b, &self.generator.equations.class(site.class).tables[lookup.table as usize]);
        let (function, position) = (&table.functions[lookup.function as usize], table.axis.locate(operands[0]));
        let variants = operands[1..=table.switches.len()].iter().enumerate();
        let row = variants.fold(position.row.convert(Type::I32), |row, (bit, switch)| {
            switch.select(row + (i64::from(table.axis.rows()) << bit), row)
        });
        // Constant offsets show a back end which entries are neighbours.
        let place = self.generator.place_table(site.class, lookup.table);
        let first = (row * table.row_length() as i64).convert(Type::I64);
        let loaded = b.load(self.memory(place.buffer), first + (place.element as i64 + i64::from(lookup.function)));

        let [value, slope] = entry::line(loaded, lookup.width);
        let result = b.local_from(slope.fma(position.offset.convert(lookup.width), value));
        // Below the largest float32, and with a low word of zero, which is quicker to test on a GPU.
        let bound = if lookup.width == Type::F32 { 1e37 } else { f64::from_bits((1023 + 1000) << 52) };
        let good = if function.complete { position.inside } else { position.inside & value.abs().lt(bound) };
        b.rarely(!good, || {
            // The site may know the abscissa as written, which has other bits.
            let mut blank = site.blank();
            blank.learn(table.abscissa, operands[0]);
            b.set(result, self.value(&mut blank, function.written).convert(lookup.width));
        });
        b.get(result)
    }
}
