"""A table with every kind of column, and the ways in which people and programs spell its rows."""

import csv
import datetime
import random
import unicodedata
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd

CITIES = ("Paris", "São Paulo", "New York", "L'Aquila")
ZIPS = ("01234", "00501", "75001")
DAYS = tuple(datetime.date(2024, 3, day) for day in (1, 14, 25))
NAMES = ("city", "zip", "member", "share", "unit price", "count", "day")


def make_rows(count, seed):
    """Each column moves the class, so that misreading any of them changes the score."""
    chance = random.Random(seed)
    rows, labels = [], []
    for _ in range(count):
        city, code, day = (chance.choice(each) for each in (CITIES, ZIPS, DAYS))
        member, share = chance.random() < 0.5, chance.randint(50, 990) / 1000
        price, number = chance.randint(100, 900_000) / 100, chance.randint(200, 9000)
        total = CITIES.index(city) / 3 + ZIPS.index(code) / 2 + DAYS.index(day) / 2 + member
        labels.append("high" if total + share + price / 9000 + number / 9000 > 3.5 else "low")
        price = None if chance.random() < 0.1 else price
        rows.append(dict(zip(NAMES, (city, code, member, share, price, number, day), strict=True)))
    return rows, labels


def clean(row):
    price = row["unit price"]
    return row | {
        "member": str(row["member"]).lower(),
        "share": f"{row['share']:.1%}",
        "unit price": "" if price is None else f"${price:,.2f}",
        "count": str(row["count"]),
        "day": str(row["day"]),
    }


def _european(text):
    return text.translate(str.maketrans(",.", ".,"))


def _texts(name, value):
    if value is None:
        return ["", "NA", "n/a", "NaN", "null", "?", "-", "#N/A"]
    if name == "city":
        forms = [value.upper(), value.lower(), unicodedata.normalize("NFD", value)]
        return [value, *forms, value.replace(" ", "\u00a0"), value.replace("'", "\u2019")]
    if name == "zip":
        return [value, str(int(value)), f"{int(value)}.0"]
    if name == "member":
        return ["true", "TRUE", "Yes", "1", "Y"] if value else ["false", "FALSE", "no", "0.0", "n"]
    if name == "share":
        percent = f"{100 * value:.1f}"
        return [f"{percent}%", f"{_european(percent)} %", percent, f"{value:.4f}"]
    if name == "unit price":
        full = f"{value:,.2f}"
        return [str(value), f"${full}", _european(full), f"{full.replace(',', ' ')} USD"]
    if name == "count":
        return [str(value), f"{value:,}", f"{value}.0", f"+{value}", f"{value:e}"]
    return [str(value), f"{value} 00:00:00", f"{value}T00:00", f"{value:%d.%m.%Y}"]


def _json(name, value):
    return [int(value), float(value)] if name == "zip" else [] if name == "day" else [value]


def _objects(name, value):
    if value is None:
        return [float("nan"), np.float32("nan"), pd.NA, pd.NaT]
    if name == "day":
        return [value, pd.Timestamp(value), np.datetime64(value, "ns")]
    if name == "member":
        return [np.bool_(value), int(value), float(value)]
    if name == "city":
        return [np.str_(value), value.encode()]
    if name in ("zip", "count"):
        return [np.int64(value), np.float64(value)]
    return [np.float32(value), np.float64(value), Decimal(str(value))]


def spell(row, chance, kinds="text"):
    """`kinds` of values: "text", "json" (also its own types) or "objects" (also libraries')."""
    spelled = {}
    for name, value in row.items():
        forms = [chance.choice(("{}", " {}", "{}  ")).format(each) for each in _texts(name, value)]
        forms += _json(name, value) * 2 if kinds != "text" else []
        forms += _objects(name, value) if kinds == "objects" else []
        spelled[name] = chance.choice(forms)
    return spelled


def headers(names, chance):
    """Another spelling of each name, in another order."""
    forms = (str.upper, str.title, str, lambda name: f" {name.replace(' ', '_')}")
    return {name: chance.choice(forms)(name) for name in chance.sample(list(names), len(names))}


def renamed(rows, chance):
    names = headers(rows[0], chance)
    return [{new: row[old] for old, new in names.items()} for row in rows]


def write_csv(path, rows, delimiter=",", above=""):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(above)
        csv.writer(file, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    return path


def write_workbook(path, rows, formats):
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for row in rows:
        book.active.append(list((row | {"zip": int(row["zip"])}).values()))
    for name, column in zip(rows[0], book.active.columns, strict=True):
        for cell in column[1:] if name in formats else ():
            cell.number_format = formats[name]
    book.save(path)
    return path
