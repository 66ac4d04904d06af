"""The large suite: public tables of 10,000 rows or more, from the packages of `real_tables.py`."""

from __future__ import annotations

from typing import Any

import pandas as pd

from .real_tables import Source

MOST_ROWS = 60_000

CLASSIFICATION = {
    "crashes": Source("r", "DAAG/nassCDS", "dead", ("injSeverity", "caseid")),
    "stops": Source(
        "r",
        "carData/MplsStops",
        "personSearch",
        ("idNum", "date", "vehicleSearch", "citationIssued"),
    ),
    "storms": Source("r", "dplyr/storms", "status", ("category",)),
    "letter": Source("keel", "letter"),
    "fars": Source("common", "classification/fars/fars.dat"),
    "rodents": Source("r", "ratdat/complete", "sex", ("record_id", "genus", "species")),
    "magic": Source("keel", "magic"),
    "tv16": Source("r", "stevedata/TV16", "votetrump", ("uid",)),
    "fertility": Source("r", "AER/Fertility", "morekids"),
    "wives": Source("r", "Ecdat/HI", "whi"),
    "penbased": Source("keel", "penbased"),
    "happiness": Source("r", "wooldridge/happiness", "happy", ("vhappy",)),
}
REGRESSION = {
    "diamonds": Source("r", "ggplot2/diamonds", "price"),
    "hotels": Source("r", "modeldata/hotel_rates", "avg_price_per_room", ("arrival_date",)),
    "casp": Source("common", "regression/casp/CASP.csv", "RMSD"),
    "flights": Source(
        "r",
        "nycflights13/flights",
        "arr_delay",
        ("year", "dep_time", "dep_delay", "arr_time", "air_time", "time_hour"),
    ),
    "pupils": Source("r", "mlmRev/star", "math", ("id", "tch")),
    "visits": Source("r", "Ecdat/DoctorContacts", "mdu"),
    "wages": Source("r", "AER/CPS1988", "wage"),
    "deliveries": Source("r", "modeldata/deliveries", "time_to_delivery"),
    "weather": Source("r", "nycflights13/weather", "wind_dir", ("year", "time_hour")),
    "vietnam": Source("r", "Ecdat/VietNamI", "lnhhexp"),
    "chem": Source("r", "mlmRev/Chem97", "score", ("student",)),
    "earnings": Source("r", "AER/CPSSW8", "earnings"),
}
# The suite guided the defaults. The other tables were kept aside, and only confirm them.
SUITE = [*list(CLASSIFICATION)[:6], *list(REGRESSION)[:6]]


def load(name: str) -> tuple[pd.DataFrame, Any]:
    return (CLASSIFICATION | REGRESSION)[name].load(name in CLASSIFICATION, MOST_ROWS)
