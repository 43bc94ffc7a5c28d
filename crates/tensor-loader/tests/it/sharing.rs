//! What a pickle costs follows its size, however many paths lead to its objects, and no array is lost.

use proptest::prelude::*;
use tensor_loader::{Limit, Value, Weights};

use crate::craft::{bytes, call, checkpoint, dict, global, int, ints, tensor, text, tuple, view, with_state};
use crate::seeded;

fn remembered(value: Vec<u8>, slot: usize) -> Vec<u8> {
    [&*value, b"r", &(slot as u32).to_le_bytes()].concat()
}

fn recalled(slot: usize) -> Vec<u8> {
    [b"j", &(slot as u32).to_le_bytes()[..]].concat()
}

fn instance(attributes: &[(&str, Vec<u8>)]) -> Vec<u8> {
    with_state(call("app.Class", &[]), dict(attributes))
}

/// Layers that share their settings, which hold a vocabulary, and one more layer that is the first again.
fn layers(count: usize, words: usize) -> Vec<u8> {
    let entries = (0..words).flat_map(|word| [text(&format!("word{word}")), int(word as i64)].concat());
    let vocabulary = [b"(".to_vec(), entries.collect(), b"d".to_vec()].concat();
    let mut settings = Some(remembered(instance(&[("vocabulary", vocabulary)]), 0));
    let mut layer = |slot| {
        let attributes = [
            ("_parameters", dict(&[("weight", tensor())])),
            ("args", settings.take().unwrap_or(recalled(0))),
        ];
        remembered(instance(&attributes), slot)
    };
    checkpoint(&tuple(&(1..=count).map(&mut layer).chain([recalled(1)]).collect::<Vec<_>>()))
}

/// A state dict, beside objects that each list their neighbours.
fn grid(side: usize, payload: &[u8]) -> Vec<u8> {
    let cells =
        (0..side * side).map(|cell| [remembered(call("app.Cell", &[]), cell), b"0".to_vec()].concat());
    let linked = (0..side * side).map(|cell| {
        let is_next =
            |other: &usize| (cell / side).abs_diff(other / side) + (cell % side).abs_diff(other % side) == 1;
        let neighbours: Vec<_> = (0..side * side).filter(is_next).map(recalled).collect();
        with_state(recalled(cell), dict(&[("payload", payload.to_vec()), ("neighbours", tuple(&neighbours))]))
    });
    let cells = [cells.collect::<Vec<_>>().concat(), tuple(&linked.collect::<Vec<_>>())].concat();
    checkpoint(&dict(&[("grid", cells), ("model", dict(&[("fc.weight", tensor())]))]))
}

#[test]
fn settings_that_many_layers_share_are_listed_once() {
    let weights = Weights::from_bytes(layers(48, 50_000)).unwrap();
    assert_eq!((weights.len(), weights.metadata().len(), weights.skipped().len()), (49, 50_000, 0));
    assert_eq!(weights.references().len(), 48);
    assert_eq!(weights.references().get("47.args").unwrap(), "0.args");
    let vocabulary = weights.subtree("47.args.vocabulary").unwrap();
    assert_eq!(vocabulary.metadata().get("word7"), Some(&Value::Int(7)));
}

#[test]
fn repeats_within_the_limit_keep_all_their_names() {
    let file = layers(10, 5000);
    let weights = Weights::from_bytes(file.clone()).unwrap();
    assert_eq!((weights.metadata().len(), weights.references().len()), (55_000, 0));
    let weights = Weights::options().limit(Limit::Steps, 150_000).from_bytes(file).unwrap();
    assert_eq!((weights.len(), weights.metadata().len()), (11, 5000));
}

#[test]
fn grid_of_neighbours_costs_no_more_than_its_cells() {
    let weights = Weights::from_bytes(grid(6, &int(1))).unwrap();
    assert_eq!(weights.state_dict().unwrap().names().collect::<Vec<_>>(), ["fc.weight"]);
    assert!((36..200).contains(&weights.metadata().len()) && weights.skipped().is_empty());
}

#[test]
fn arrays_in_a_grid_are_listed_once_and_their_other_paths_reported() {
    let weights = Weights::from_bytes(grid(6, &tensor())).unwrap();
    assert_eq!(weights.len(), 37);
    assert_eq!(weights.skipped().len(), weights.references().len());
    assert!(weights.tensor("grid.35.payload").unwrap_err().to_string().contains("the same object as"));
    assert!(weights.subtree("grid.35").unwrap().get("payload").is_some());
    assert!(weights.subtree("model").unwrap().skipped().is_empty());
}

#[derive(Clone, Debug)]
enum Tree {
    Scalar,
    /// In one of the forms of [`Writer::array`].
    Array(usize),
    /// One of the values that were finished before.
    Shared(usize),
    /// In one of the forms of [`Writer::wrap`].
    Around(usize, Vec<Tree>),
}

const ARRAYS: usize = 8;
const WRAPPERS: usize = 22;

/// Gives each array a length of its own, by which it is found again.
#[derive(Default)]
struct Writer {
    readable: Vec<usize>,
    unreadable: usize,
    slots: usize,
}

impl Writer {
    fn write(&mut self, tree: &Tree) -> Vec<u8> {
        let value = match tree {
            Tree::Shared(slot) if self.slots > 0 => return recalled(slot % self.slots),
            Tree::Scalar | Tree::Shared(_) => return int(1),
            Tree::Array(form) => self.array(*form),
            Tree::Around(form, inner) => {
                Self::wrap(*form, &inner.iter().map(|tree| self.write(tree)).collect::<Vec<_>>())
            }
        };
        self.slots += 1;
        remembered(value, self.slots - 1)
    }

    fn array(&mut self, form: usize) -> Vec<u8> {
        let len = 10 + self.readable.len();
        let (dtype, shape, data) =
            (call("numpy.dtype", &[text("u1")]), ints(&[len as i64]), bytes(&vec![7; len]));
        let parts = [int(1), shape.clone(), dtype.clone(), b"\x89".to_vec(), data.clone()];
        let function = "numpy._core.multiarray._reconstruct";
        let array = match form {
            0 => view("Byte", "0", 4, &[len as i64], &[0]),
            1 => with_state(call(function, &[]), tuple(&parts)),
            2 => call("numpy._core.numeric._frombuffer", &[data, dtype, shape, text("C")]),
            3 => call("lib.rebuild", &[global(function), tuple(&[]), tuple(&parts)]),
            4 => call("lib.rebuild", &parts),
            5 => with_state(call("lib.Array", &[]), tuple(&parts)),
            6 => tuple(&parts),
            _ => {
                self.unreadable += 1;
                return call("lib.decode", &[data, shape, dtype]);
            }
        };
        self.readable.push(len);
        array
    }

    fn wrap(form: usize, inner: &[Vec<u8>]) -> Vec<u8> {
        let keys = ["a", "_modules", "_metadata"];
        let entries = dict(&keys.into_iter().zip(inner.iter().cloned()).collect::<Vec<_>>());
        let (items, object) = (inner.concat(), call("lib.Class", &[]));
        let small = [int(1), ints(&[1]), call("numpy.dtype", &[text("u1")]), b"\x89".to_vec(), bytes(&[0])];
        let objects = [
            int(1),
            ints(&[inner.len() as i64]),
            call("numpy.dtype", &[text("O8")]),
            int(0),
            [b"(", &*items, b"l"].concat(),
        ];
        let reconstruct = call("numpy.core.multiarray._reconstruct", &[]);
        match form {
            0 => tuple(inner),
            1 => [b"(", &*items, b"l"].concat(),
            2 => [b"(", &*items, b"\x91"].concat(),
            3 => entries,
            4 => [b"(", &*tuple(inner), b"Nd"].concat(),
            5 => call("lib.function", inner),
            6 => with_state(object, entries),
            7 => with_state(object, tuple(inner)),
            8 => with_state(call("lib.Class", inner), dict(&[("n", int(1))])),
            9 => [&*object, b"(", &items, b"e"].concat(),
            10 => [global("lib.Class"), tuple(&[]), entries, b"\x92".to_vec()].concat(),
            11 => [call("lib.make_class", inner), b")R".to_vec()].concat(),
            12 => with_state(call("collections.OrderedDict", &[]), entries),
            13 => call("builtins.tuple", &[tuple(inner)]),
            14 => call("collections.deque", inner),
            15 => call("torch.Size", inner),
            16 => with_state(reconstruct, tuple(&objects)),
            17 => with_state(reconstruct, tuple(&[&small[..], inner].concat())),
            18 => with_state(reconstruct, tuple(&[tuple(&small), entries])),
            19 => call(
                "dill._dill._create_array",
                &[global("numpy.core.multiarray._reconstruct"), tuple(&small), entries],
            ),
            20 => call(
                "torch._utils._rebuild_parameter_with_state",
                &[tensor(), int(0), b"N".to_vec(), entries],
            ),
            _ => with_state(tensor(), entries),
        }
    }
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaves = prop_oneof![1 => Just(Tree::Scalar), 4 => (0..ARRAYS).prop_map(Tree::Array), 2 => any::<usize>().prop_map(Tree::Shared)];
    leaves.prop_recursive(6, 40, 3, |inner| {
        (0..WRAPPERS, prop::collection::vec(inner, 1..=3)).prop_map(|(form, inner)| Tree::Around(form, inner))
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn every_array_is_listed_or_skipped(tree in trees()) {
        let mut writer = Writer::default();
        let root = writer.write(&tree);
        let weights = Weights::from_bytes(checkpoint(&dict(&[("root", root), ("stored", tensor())]))).unwrap();
        for len in writer.readable {
            prop_assert!(weights.tensors().any(|tensor| tensor.shape() == [len]), "{len} is not listed");
        }
        prop_assert!(weights.skipped().len() >= writer.unreadable);
        prop_assert!(writer.unreadable > 0 || weights.skipped().is_empty(), "{:?}", weights.skipped());
    }
}
