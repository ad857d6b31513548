"""popout's own order of work against plain `transformers`."""

import copy

import numpy as np
import pytest
import torch
import transformers
from helpers import iou
from skimage import data

from popout import PopoutError
from popout.data.images import resize
from popout.labeling.recipes.strokes.recipe import StrokesConfig
from popout.labeling.sam import Prompt, Sam, sam_folder


def small_first_sam():
    torch.manual_seed(0)
    vision = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_dim": 32}
    vision |= {"global_attn_indexes": [], "initializer_range": 0.1}
    model = transformers.SamModel(
        transformers.SamConfig(vision_config=vision, initializer_range=0.1)
    )
    for name, values in model.state_dict().items():
        if name.endswith("positional_embedding"):
            values /= values.std()  # as in the trained model; else half a pixel changes everything
    return model.eval(), transformers.SamProcessor(transformers.SamImageProcessor())


def tiny_second_sam():
    folder = sam_folder(StrokesConfig().sam)
    return transformers.Sam2Model.from_pretrained(folder), transformers.Sam2Processor(
        transformers.Sam2ImageProcessor()
    )


@pytest.mark.parametrize(
    ("build", "turns"), [(small_first_sam, 0), (small_first_sam, 1), (tiny_second_sam, 1)]
)
@torch.no_grad()
def test_masks_equal_those_of_transformers(monkeypatch, build, turns):
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    model, processor = build()
    photo = np.ascontiguousarray(np.rot90(data.coffee(), turns))
    points, box = np.array([[200, 250], [260, 300], [20, 30]]), np.array([60, 80, 330, 360])
    sam = Sam(copy.deepcopy(model))
    prompts = [
        Prompt(points, np.array([True, True, False])),
        Prompt(points[:1], np.array([True]), box),
    ]
    embedded = None
    for prompt, masks in zip(prompts, sam.decode(sam.embed([photo])[0], prompts), strict=True):
        inputs = processor(
            images=photo,
            input_points=[[prompt.points.tolist()]],
            input_labels=[[prompt.is_object.astype(int).tolist()]],
            input_boxes=None if prompt.box is None else [[prompt.box.tolist()]],
            return_tensors="pt",
        )
        embedded = (
            model.get_image_embeddings(inputs["pixel_values"]) if embedded is None else embedded
        )
        given = {name: value for name, value in inputs.items() if name.startswith("input")}
        sizes = [
            inputs[name] for name in ("original_sizes", "reshaped_input_sizes") if name in inputs
        ]
        for several, ours in ((True, masks.logits[1:]), (False, [sam.single(masks)[0]])):
            theirs = model(image_embeddings=embedded, multimask_output=several, **given)
            wanted = processor.post_process_masks(theirs.pred_masks, *sizes, binarize=False)[0][0]
            for mine, other in zip(ours, wanted.numpy(), strict=True):
                assert np.corrcoef(resize(mine, photo.shape[:2]).ravel(), other.ravel())[0, 1] > (
                    0.995 if sam.stretches else 0.85
                )
            if several:
                assert masks.scores[1:] == pytest.approx(theirs.iou_scores.ravel(), abs=0.03)


def test_the_fast_precision_gives_the_same_mask(labeler, monkeypatch):
    prompt = Prompt(np.array([[200, 150], [300, 200]]), np.array([True, True]))
    sams = [labeler.sam]
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    sams.append(Sam.from_pretrained(StrokesConfig().sam))
    fast, exact = (sam.decode(sam.embed([data.coffee()])[0], [prompt])[0].logits[1] for sam in sams)
    assert iou(fast > 0, exact > 0) > 0.98


def test_a_folder_loads_and_missing_weights_are_refused(tmp_path):
    model, _ = small_first_sam()
    model.save_pretrained(tmp_path / "whole")
    assert not Sam.from_pretrained(tmp_path / "whole").stretches
    kept = {name: value for name, value in model.state_dict().items() if "iou_token" not in name}
    model.save_pretrained(tmp_path / "part", state_dict=kept)
    with pytest.raises(PopoutError, match=r"weights lack .*iou_token"):
        Sam.from_pretrained(tmp_path / "part")
