import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("loans")

CITED = "2 December 2027", "2 August 2028", "Employee Selection", "Regulation B"
SCORED = "[data]\nfile = 'scored.csv'\ngroups = ['sex']\nscore = 'score'\ncutoff = 0.5\n"


@pytest.mark.parametrize(
    ("system", "cited"),
    [
        ("purpose = 'medical-device'", {"2 August 2028"}),
        ("purpose = 'credit'", {"2 December 2027", "Regulation B"}),
        ("purpose = 'credit'\nused_in = 'EU'", {"2 December 2027"}),
        ("purpose = 'hiring'", {"2 December 2027", "Employee Selection"}),
        ("purpose = 'hiring'\nused_in = 'EU'", {"2 December 2027"}),
        ("purpose = 'social-scoring'", set()),
        ("purpose = 'chatbot'", set()),
        ("purpose = 'fraud-detection'", set()),
        ("", {"2 December 2027", "2 August 2028"}),
    ],
)
def test_every_page_cites_only_the_law_of_its_purpose(system, cited, loans, run, page):
    tabtrust.train(loans, label="repaid", id="id", features=["approved"]).write("card.model")
    tabtrust.apply("card.model", loans, column="score").write("scored.csv")
    run(f"[explain]\nmodel = 'card.model'\n[system]\n{system}", SCORED)
    assert {each for each in CITED if each in page("all.html").text} == cited
