use std::path::Path;

use crate::fixture::*;

#[test]
fn the_example_cells_rest_until_their_periodic_stimulus() {
    // The rates at rest are those that Myokit 1.41 computes from the same files.
    let cells = [
        ("hodgkin_huxley_1952", 4, 3.879_364_947_712e-3, -20.0, 25.0),
        ("luo_rudy_1991", 8, 7.718_115_499_069e-4, -50.0, 1000.0),
    ];
    for (name, states, resting_rate, amplitude, period) in cells {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../examples/models/{name}.cellml"));
        let loaded = blastema_formats::load(&path).unwrap();
        assert_problems(&loaded.warnings, &[]);
        assert_eq!((loaded.model.state_count(), &*loaded.model.time_unit.name), (states, "ms"));
        assert!((at(&loaded, 0.0).rate("membrane.V") - resting_rate).abs() < 1e-12, "{name}");
        let stimulus = [9.9, 10.0, 11.0, period + 10.5].map(|time| at(&loaded, time).value("membrane.I_stim"));
        assert_eq!(stimulus, [0.0, amplitude, 0.0, amplitude]);
    }
}
