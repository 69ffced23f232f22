import pytest
from pydicom import Dataset

from groundglass.imaging.patients import age_of


@pytest.mark.parametrize(
    ("attributes", "years"),
    [
        ({"PatientAge": "045Y"}, 45),
        ({"PatientAge": "030M"}, 2),
        ({"PatientAge": "020W"}, 0),
        ({"PatientAge": "090D"}, 0),
        ({"PatientAge": "7"}, 7),
        ({"PatientAge": "060Y", "PatientBirthDate": "20200401", "StudyDate": "20200401"}, 60),
        ({"PatientAge": "", "PatientBirthDate": "20020402", "StudyDate": "20200401"}, 17),
        ({"PatientBirthDate": "2002.04.01", "StudyDate": "20200401"}, 18),
        ({"PatientAge": "ANON", "PatientBirthDate": "", "StudyDate": "20200401"}, None),
    ],
)
def test_age(attributes, years):
    (header := Dataset()).update(attributes)
    assert age_of(header) == years
