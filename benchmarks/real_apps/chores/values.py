"""Model-written sample values. Many are prefixes of each other, or have accents, quotes or numbers."""

from datetime import date, timedelta

TITLES = (
    "Scanner jams on thick paper", "VPN drops", "VPN drops at night", "Café Wi-Fi is slow", "Invoice 1001",
    "Invoice 10010", 'Monitor 27" flickers', "O'Brien's badge expired", "Büro Zürich: heating", "Room 4",
    "Room 41", "R&D share is full", "Refund of 19.90 EUR", "Backup failed", "Backup failed again",
    "Upgrade to v2.10", "Upgrade to v2.1", "Desk lamp (2nd floor)", "São Paulo phone line", "Toner, black",
    "Disk 95% full", "C++ build is broken", "Keys for Łódź office", "Order 007", 'Rename "Sales" group',
    "Laptop for Ana", "Laptop for Diana", "Door code 2027", "Projector cable", "Projector cable adapter",
    "Naïve spam filter", "Parking permit",
)  # fmt: skip
COMPANIES = (
    "Globex", "Acme", "Acme Labs", "Müller & Söhne", "Studio 5", "Studio 54", "O'Neill Freight", "Café Olé",
    'The "Blue" Door', "Nord", "Nordwind", "3M Partners", "Smith, Jones and Co", "Ångström AB", "Ana Foods",
    "Diana Foods", "Vega (Europe)", "Vega", "A1 Tools", "Łódź Textiles", "Delta", "Delta Air Cargo",
    "100% Juice", "São Bento Lda", "Initrode", "L'Atelier", "Orbit 2000", "Orbit 200", "Zenith", "Zoë Design",
    "Kappa+", "Umbra",
)  # fmt: skip
CITIES = ("Bergen", "York", "New York", "Malmö", "L'Aquila", "São Paulo", "Frankfurt (Oder)", "Paris 15")
NOTES = (
    "Checked on site today", "Waiting for the vendor's reply", 'The user says "it works now"',
    "Costs 1,250.50 € plus VAT", "Réparé, à vérifier lundi", "See ticket 12 & ticket 120", "Done",
    "Rated 5/5",
)  # fmt: skip
PEOPLE = {"bruno": "Bruno Costa", "ana": "Ana Lee", "diana": "Diana Lee", "anabel": "Anabel Núñez"}
VALUE_COUNT = len(TITLES)


def select_value(values, index):
    return list(values)[index % len(values)]


def get_date(index):
    return (date(2031, 3, 5) + timedelta(days=37 * index)).isoformat()


def get_record_index(index):
    """Spreads consecutive runs over a list's pages. It is a permutation of range(VALUE_COUNT)."""
    return index * 13 % VALUE_COUNT


def get_title(index):
    return TITLES[get_record_index(index)]


def get_company(index):
    return COMPANIES[get_record_index(index)]
