"""Writes a synthetic workload of scanned forms, with a question about each. It needs Pillow, NumPy
and the DejaVu fonts."""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FONTS = [
    f"DejaVu{family}{weight}.ttf"
    for family in ("Sans", "Serif", "SansMono")
    for weight in ("", "-Bold")
]
FIRST_WORDS = "Amber Birch Cedar Delta Elm Falcon Granite Harbour Iris Juniper Maple Oak Pine River"
SECOND_WORDS = "Market Trading Supplies Works Foods Books Tools Garden Textiles Motors Pharmacy"
CITIES = "Lisbon Oslo Denver Leeds Osaka Lyon Perth Quebec Turin Porto Boston Dublin Vienna Madrid"
GOODS = "Coffee Bread Paper Cable Soap Rice Paint Gloves Lamp Tape Apples Towels Bolts Honey"
MONTHS = "January February March April May June July August September October November December"
DESCRIBE = ["Describe this document.", "What is in this image?", "Summarise this document."]
DESCRIBE_RATE = 0.4
CHOICES = 4

Fields = dict[str, str]


def word(words: str) -> Callable[[Random], str]:
    return lambda dice: dice.choice(words.split())


def company(dice: Random) -> str:
    return f"{word(FIRST_WORDS)(dice)} {word(SECOND_WORDS)(dice)}"


def date(dice: Random) -> str:
    return f"{word(MONTHS)(dice)} {dice.randint(1, 28)}, {dice.randint(2019, 2026)}"


def money(dice: Random) -> str:
    return f"${dice.uniform(1, 400):.2f}"


def number(dice: Random) -> str:
    return str(dice.randint(10_000, 99_999))


def seat(dice: Random) -> str:
    return f"{dice.randint(1, 40)}{dice.choice('ABCDEF')}"


def weight(dice: Random) -> str:
    return f"{dice.uniform(0.2, 30):.1f} kg"


class Sheet:
    """Paper with its own tint, font and ink. Places are in pixels."""

    def __init__(self, size: tuple[int, int], dice: Random) -> None:
        self.dice = dice
        self.width, self.height = size
        self.paper = tuple(dice.randint(232, 255) for _ in range(3))
        self.ink = tuple(dice.randint(0, 60) for _ in range(3))
        self.font = ImageFont.truetype(dice.choice(FONTS), dice.randint(19, 23))
        self.image = Image.new("RGB", size, self.paper)
        self.pen = ImageDraw.Draw(self.image)

    def write(self, x: float, y: float, text: str, anchor: str = "lm", scale: float = 1) -> None:
        font = self.font.font_variant(size=self.font.size * scale)
        self.pen.text((x, y), text, self.ink, font, anchor)

    def rule(self, y: float, left: float = 30) -> None:
        self.pen.line((left, y, self.width - 30, y), self.ink, 2)

    def box(self, left: float, top: float, right: float, bottom: float) -> None:
        self.pen.rectangle((left, top, right, bottom), outline=self.ink, width=2)

    def barcode(self, left: int, top: int, right: int, bottom: int) -> None:
        for x in range(left, right, 7):
            self.pen.rectangle((x, top, x + self.dice.randint(0, 4), bottom), self.ink)

    def pairs(self, top: int, fields: Iterable[tuple[str, str]], step: int = 38) -> None:
        for row, (label, value) in enumerate(fields):
            self.write(30, top + row * step, label)
            self.write(self.width - 30, top + row * step, value, "rm")

    def goods(self, most: int) -> list[tuple[str, str]]:
        names = self.dice.sample(GOODS.split(), self.dice.randint(2, most))
        return [(name, f"{self.dice.uniform(1, 60):.2f}") for name in names]

    def scanned(self) -> Image.Image:
        dice = self.dice
        offset = (dice.randint(-14, 14), dice.randint(-14, 14))
        image = self.image.rotate(
            dice.uniform(-3, 3), Image.Resampling.BICUBIC, translate=offset, fillcolor=self.paper
        )
        pixels = np.array(image.filter(ImageFilter.GaussianBlur(dice.uniform(0, 0.7))))
        shape = (self.height, self.width, 1)
        grain = np.random.default_rng(dice.getrandbits(32)).normal(0, dice.uniform(1, 6), shape)
        return Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))


def draw_receipt(sheet: Sheet, fields: Fields) -> None:
    sheet.write(sheet.width / 2, 50, fields["Store"], "mm", 1.3)
    sheet.write(sheet.width / 2, 90, fields["Date"], "mm")
    sheet.rule(120)
    goods = sheet.goods(6)
    sheet.pairs(155, goods)
    end = 150 + 38 * len(goods)
    sheet.rule(end)
    sheet.pairs(end + 35, [("TOTAL", fields["Total"])])
    sheet.write(sheet.width / 2, end + 100, "Thank you!", "mm")


def draw_invoice(sheet: Sheet, fields: Fields) -> None:
    sheet.write(30, 55, "INVOICE", scale=1.8)
    *heading, total = fields.items()
    sheet.pairs(120, heading)
    sheet.box(20, 235, sheet.width - 20, 430)
    sheet.pairs(270, sheet.goods(4), step=42)
    sheet.pairs(480, [total])


def draw_label(sheet: Sheet, fields: Fields) -> None:
    sheet.box(20, 20, sheet.width - 20, sheet.height - 20)
    sheet.write(sheet.width / 2, 55, "PARCEL POST", "mm", 1.5)
    sheet.rule(90)
    for row, (label, value) in enumerate(fields.items()):
        sheet.write(40, 125 + 42 * row, f"{label}: {value}")
    sheet.barcode(60, 310, sheet.width - 60, 410)


def draw_ticket(sheet: Sheet, fields: Fields) -> None:
    sheet.pen.rectangle((0, 0, sheet.width, 28), sheet.ink)
    sheet.write(30, 65, "TRAIN TICKET", scale=1.4)
    for cell, (label, value) in enumerate(fields.items()):
        x, y = 30 + 290 * (cell % 2), 130 + 95 * (cell // 2)
        sheet.write(x, y, label, scale=0.85)
        sheet.write(x, y + 34, value)
    sheet.barcode(30, 310, 300, 350)


def draw_request(sheet: Sheet, fields: Fields) -> None:
    sheet.write(sheet.width / 2, 50, "Refund Request", "mm", 1.5)
    for row, (label, value) in enumerate(fields.items()):
        top = 105 + 100 * row
        sheet.write(35, top, label, scale=0.85)
        sheet.box(30, top + 18, sheet.width - 30, top + 68)
        sheet.write(45, top + 43, value)
    sheet.write(30, 540, "Signature")
    sheet.rule(550, left=170)


def draw_cheque(sheet: Sheet, fields: Fields) -> None:
    sheet.write(30, 45, "CHEQUE", scale=1.4)
    sheet.write(sheet.width - 30, 45, fields["Date"], "rm")
    sheet.write(30, 130, f"Pay to: {fields['Payee']}")
    sheet.rule(150)
    sheet.box(sheet.width - 290, 180, sheet.width - 30, 235)
    sheet.write(sheet.width - 45, 208, f"Amount {fields['Amount']}", "rm")
    sheet.write(30, 290, f"Account number {fields['Account number']}")


@dataclass(frozen=True)
class Layout:
    size: tuple[int, int]
    draw: Callable[[Sheet, Fields], None]
    fields: dict[str, Callable[[Random], str]]


LAYOUTS = {
    "receipt": Layout((420, 540), draw_receipt, {"Store": company, "Date": date, "Total": money}),
    "invoice": Layout(
        (520, 560),
        draw_invoice,
        {"Customer": company, "Invoice number": number, "Due date": date, "Total": money},
    ),
    "label": Layout(
        (520, 460),
        draw_label,
        {"Sender": company, "Destination": word(CITIES), "Weight": weight, "Parcel number": number},
    ),
    "ticket": Layout(
        (620, 380),
        draw_ticket,
        {"Date": date, "Destination": word(CITIES), "Seat": seat, "Price": money},
    ),
    "request": Layout(
        (500, 590),
        draw_request,
        {"Company": company, "Order number": number, "Product": word(GOODS), "Amount": money},
    ),
    "cheque": Layout(
        (640, 340),
        draw_cheque,
        {"Date": date, "Payee": company, "Amount": money, "Account number": number},
    ),
}


def make_form(folder: Path, image: str) -> tuple[dict[str, object], dict[str, object]]:
    """Saves the image, which its name seeds. Returns its document and its task's question."""
    dice = Random(image)
    name = dice.choice(list(LAYOUTS))
    layout = LAYOUTS[name]
    fields = {label: make(dice) for label, make in layout.fields.items()}
    sheet = Sheet(layout.size, dice)
    layout.draw(sheet, fields)
    sheet.scanned().save(folder / image, quality=dice.randint(60, 92))

    label = dice.choice(list(fields))
    question = f"What is the {label.lower()} on this {name}?"
    values = {fields[label]}
    while len(values) < CHOICES:
        values.add(layout.fields[label](dice))
    choices = dice.sample(sorted(values), CHOICES)
    asked = dice.choice(DESCRIBE) if dice.random() < DESCRIBE_RATE else question
    task = {
        "image": image,
        "context": question,
        "choices": [f" {choice}" for choice in choices],
        "answer": choices.index(fields[label]),
    }
    return {"image": image, "question": asked, "layout": name}, task


def write_records(path: Path, records: Iterable[object]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--train", type=int, default=1000, help="images to build on")
    parser.add_argument("--test", type=int, default=100, help="other images, to judge on")
    options = parser.parse_args()
    for font in FONTS:
        try:
            ImageFont.truetype(font)
        except OSError:
            parser.error(f"the font {font} is missing; install fonts-dejavu-core")
    for split, count in ("train", options.train), ("test", options.test):
        (options.output / split).mkdir(parents=True, exist_ok=True)
        forms = [make_form(options.output, f"{split}/{index:05}.jpg") for index in range(count)]
        write_records(options.output / f"{split}.jsonl", (document for document, _ in forms))
    write_records(options.output / "task.jsonl", (task for _, task in forms))


if __name__ == "__main__":
    main()
