import pickle

import dendropy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gllvm_py.data import read_phylogeny, read_responses, taxonomy_tree
from gllvm_py.exceptions import InputError


def species(names):
    return read_responses(pd.DataFrame(np.zeros((2, len(names))), columns=list(names)))


def random_tree(rng, size):
    """Newick text and its covariance, with uneven depths, polytomies, single children and branches of no length."""
    clades = [(f"t{tip}", [tip]) for tip in range(size)]
    covariance = np.zeros((size, size))
    while len(clades) > 1:
        members = [clades.pop(rng.integers(len(clades))) for _ in range(min(len(clades), rng.integers(1, 4)))]
        lengths = rng.random(len(members)) * (rng.random(len(members)) < 0.8) + (not clades)
        for (_, tips), length in zip(members, lengths, strict=True):
            covariance[np.ix_(tips, tips)] += length
        text = ",".join(f"{text}:{length}" for (text, _), length in zip(members, lengths, strict=True))
        clades.append((f"({text})", [tip for _, tips in members for tip in tips]))
    names = [f"t{tip}" for tip in range(size)]
    return clades[0][0] + ":5;", pd.DataFrame(covariance, names, names)


@pytest.mark.parametrize("seed", range(20))
def test_a_tree_and_its_matrix_give_the_same_pruned_tree(seed):
    rng = np.random.default_rng(seed)
    text, covariance = random_tree(rng, 15)
    names = rng.permutation(covariance.index)[: rng.integers(1, 16)]
    expected = covariance.loc[names, names].to_numpy()
    expected = expected / np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    sources = text, dendropy.Tree.get(data=text, schema="newick"), covariance, covariance.round(6)
    trees = [pickle.loads(pickle.dumps(read_phylogeny(source, species(names)))) for source in sources]
    for tree in trees:
        nodes = np.arange(len(tree.parent))
        assert (tree.parent < nodes).all() and (tree.length > 0).all()
        ancestry = np.linalg.inv(np.eye(len(nodes)) - (tree.parent[:, None] == nodes))
        root = ancestry[tree.node_of_species] * np.sqrt(tree.length) * tree.tip_scale[:, None]
        assert_allclose(root @ root.T, expected, atol=1e-5)
        assert_allclose(tree.correlation(), expected, atol=1e-5)
        assert_allclose(np.sort(tree.length), np.sort(trees[0].length), atol=1e-5)


def test_grafen_lengths_ignore_extra_tips_and_single_children(tmp_path):
    path = tmp_path / "tree.nwk"
    path.write_text("\ufeff((((Poa_annua)Poa,'b c'),extra),d)root", encoding="utf-8")
    for source in (path, str(path)):
        tree = read_phylogeny(source, species(["d", "Poa annua", "b_c"]))
        assert_allclose(tree.correlation(), [[1, 0, 0], [0, 1, 0.5], [0, 0.5, 1]])


def test_a_comb_of_ten_thousand_tips():
    names = [f"t{tip}" for tip in range(10_000)]
    text = "(" * 9_999 + "t0" + "".join(f",{name})" for name in names[1:]) + ";"
    tree = read_phylogeny(text, species(names))
    assert len(tree.parent) == 19_998
    assert_allclose(tree.tip_scale, 1)


def test_other_matrices_stay_dense():
    correlation = 0.5 ** np.abs(np.subtract.outer(range(3), range(3)))
    phylogeny = read_phylogeny(4 * correlation, species("abc"))
    assert phylogeny.parent is None
    assert_allclose(phylogeny.correlation(), correlation)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.array([[1, 0.5], [0.2, 1]]), "not symmetric"),
        (np.array([[1, 2], [2, 1]]), "not positive semi-definite"),
        (np.array([[0, 2], [2, 0]]), "distances"),
        (np.ones((2, 3)), "square"),
        ("(auricula-judae,b);", r"'auricula-judae' for 'auricula\.judae'"),
        ("(auricula.judae,b,b);", "duplicate"),
        ("(auricula.judae:1,b);", "missing or negative"),
        ("(auricula.judae:1,b:0);", "no distance from the root"),
        ("((auricula.judae,b);", "not a valid Newick"),
        ("(auricula.judae,b);(b,c);", "2 trees"),
        ("no_such_file.nwk", "no_such_file"),
    ],
)
def test_faults_are_named(source, message):
    with pytest.raises(InputError, match=message):
        read_phylogeny(source, species(["auricula.judae", "b"]))


def test_taxonomy_skips_blanks_and_keeps_homonyms_apart():
    names = ["a (juv.)", "b's", "c", "d"]
    table = pd.DataFrame({"Genus": ["G", "G", None, "G"], "TAXON_FAMILY": list("FFFH"), "note": list("wxyz")}, names)
    text = taxonomy_tree(table)
    assert text == taxonomy_tree(table.reset_index(names="species"), ["TAXON_FAMILY", "Genus"])
    expected = np.array([[3, 2, 1, 0], [2, 3, 1, 0], [1, 1, 3, 0], [0, 0, 0, 3]]) / 3
    assert_allclose(read_phylogeny(text, species(names)).correlation(), expected)
