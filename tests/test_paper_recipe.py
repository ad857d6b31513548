import numpy as np
import pytest
from helpers import disc_scene, iou
from hypothesis import given
from hypothesis import strategies as st

from popout import Labeler, PopoutError
from popout.data.images import resize
from popout.labeling.recipes import paper
from popout.labeling.recipes.views import VIEWS
from popout.labeling.sam import Prompt

PHOTO, DEPTH, SCRIBBLE, MASK = disc_scene()


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("size", [(30, 48), (48, 30), (31, 47)])
@given(y=st.integers(0, 29), x=st.integers(0, 29))
def test_views_and_their_inverses_keep_points_on_their_pixels(name, size, y, x):
    view, image = VIEWS[name], np.zeros(size, np.float32)
    image[y, x] = 1
    seen = view.image(image)
    column, row = np.rint(view.points(np.array([[x, y]]), size)[0]).astype(int)
    assert seen[row, column] == pytest.approx(seen.max(), rel=1e-4)
    back = resize(np.ascontiguousarray(view.restore(seen)), size)
    assert back[y, x] >= (0.7 if name == "scaled" else 1) * back.max()


def test_rotation_is_counter_clockwise():
    assert VIEWS["rotated"].image(np.array([[1, 2], [3, 4]])).tolist() == [[2, 4], [1, 3]]


@pytest.mark.parametrize("size", [(60, 80), (80, 60)])
def test_the_recipe_embeds_each_of_eight_images_once(fake_sam, size):
    photo, depth, scribble, mask = disc_scene(1, size)
    assert iou(Labeler("paper")(photo, scribble, depth).mask, mask) > 0.95
    assert len({image.tobytes() for image in fake_sam.embedded}) == len(fake_sam.embedded) == 8
    assert [len(prompt.points) for prompt in fake_sam.prompts] == [20] * 50


@pytest.mark.parametrize(
    ("settings", "depth", "images", "points"),
    [
        ({}, None, 4, [20] * 25),
        ({"plain_sam": True}, DEPTH, 1, [20]),
        ({"transformation_branch": False, "extension_points": 5}, DEPTH, 2, [15] * 10),
        ({"extension_branch": False, "points": 7, "prompt_sets": 2}, DEPTH, 8, [7] * 16),
    ],
)
def test_each_switch_changes_what_sam_is_asked(fake_sam, settings, depth, images, points):
    assert (
        iou(Labeler("paper", config={"label": settings})(PHOTO, SCRIBBLE, depth).mask, MASK) > 0.9
    )
    assert len(fake_sam.embedded) == images
    assert [len(prompt.points) for prompt in fake_sam.prompts] == points


def test_the_other_switches_reach_their_stages(fake_sam, monkeypatch):
    calls = []
    for name in ("superpixels", "fuse", "refine"):
        stage = getattr(paper, name)
        monkeypatch.setattr(
            paper, name, lambda a, b, n=name, s=stage: calls.append((n, b)) or s(a, b)
        )
    Labeler("paper", config={"label": {"superpixels": 9, "consistency": False, "crf": False}})(
        PHOTO, SCRIBBLE
    )
    assert calls == [("superpixels", 9), ("fuse", None)]
    Labeler("paper")(PHOTO, SCRIBBLE)
    assert calls[2:4] == [("superpixels", 70), ("fuse", 4)] and calls[4][0] == "refine"


def test_points_depend_on_the_image_and_seed_alone(fake_sam):
    def points(labeler, seed=0):
        photo, _, scribble, _ = disc_scene(seed)
        labeler(photo, scribble)
        return fake_sam.prompts[-1].points.tolist()

    labeler = Labeler("paper")
    first, other = points(labeler), points(labeler, 1)
    assert points(labeler) == first != other
    assert points(Labeler("paper", config={"label": {"seed": 4}})) != first


def test_extension_drops_conflicts_within_and_between_modalities():
    scribble = np.array([[1, 0, 0, 1, 2, 0, 0, 2]])
    colour, depth = np.array([[0, 0, 0, 1, 1, 2, 2, 3]]), np.array([[0, 0, 1, 2, 3, 4, 4, 4]])
    assert paper.extend(scribble, [colour, depth]).tolist() == [[1, 1, 0, 0, 0, 2, 2, 2]]


@given(st.integers(0, 1000))
def test_prompts_always_hold_the_object(seed):
    rng, scribble = np.random.default_rng(seed), np.full((40, 40), 2)
    scribble[7, 9] = 1
    assert [9, 7] in paper.draw_points(scribble, 20, rng).points.tolist()
    prompt = paper.extended_prompt(scribble, scribble, paper.PaperConfig(), rng)
    assert prompt.is_object[:10].sum() >= 5
    assert np.array_equal(scribble[prompt.points[:, 1], prompt.points[:, 0]] == 1, prompt.is_object)


def test_equations_1_and_2(monkeypatch):
    rgb, depth = (np.array([0.9, 0.8, 0.1]), 0.75), (np.array([0.7, 0.2, 0.3]), 0.25)
    monkeypatch.setattr(paper, "_average_views", lambda sam, answer, *_: [answer])
    (mask,) = paper.initial_masks(None, [rgb, depth], [Prompt(None, None)], (1, 3))
    assert mask.probability == pytest.approx([0.85, 0.65, 0.15])
    assert mask.consistency == pytest.approx(0.5)


def test_equation_3():
    masks = [paper.InitialMask(np.array([v]), c) for v, c in ((0.0, 0.1), (1.0, 0.6), (0.5, 0.2))]
    assert paper.fuse(masks, 2)[0] == pytest.approx([0.875])
    assert paper.fuse(masks, None)[0] == pytest.approx([0.5])
    assert paper.fuse([mask._replace(consistency=0) for mask in masks], 3)[0] == pytest.approx(
        [0.5]
    )


def test_settings_belong_to_their_recipe():
    assert Labeler("paper").config.sam == "facebook/sam-vit-huge"
    with pytest.raises(PopoutError, match="--recipe paper"):
        Labeler(config={"label": {"superpixels": 50}})
