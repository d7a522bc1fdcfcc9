"""Telling an identifier by its name."""

import pytest

from tabtrust.data.identifiers import (
    may_be_constant,
    may_be_flag,
    named_like_identifier,
    named_like_key,
)

KEYS = """
    id, ID, _id, Id2, patient_id, PatientID, patientid, PATIENTID, Patient Id, patient.id, pid, MRN,
    ssn, uuid, row_guid, account_number, customer_no, CustomerNo, custno, patient_nbr, Patient #,
    email, E-mail, email_address, EmailAddress, phone, home_phone, phone_number, full name, Name,
    fullname, patient_name, patient, player, idcode, id_number, id_cliente, houseid, USUBJID,
    visit_id, household_id, store_customer_id, patient_id_hash, mrn_hashed, InvoiceNo, nhs_number,
    social security number, medical_record_number, zorblat_id, MRNNumber, user_name, member_key,
    contestant, Subj, mom, nr, seqno, Tuna.hid, pid2
"""
SHARED = "first_name, LastName, surname, firstname, street_address, ip_address, mother_name"
OTHERS = """
    paid, valid, acid, covid, COVID, thyroid, humid, lipid, medicaid, opioid, idle, idp, mid, grid,
    number_diagnoses, num_patients, number_of_customers, patient_count, visit_number, education-num,
    admission_type_id, discharge_disposition_id, admission_source_id, region_id, ProductID, teamID,
    gender_concept_id, id_type, id_verified, has_id, has_email_address, PhoneService, email_opt_in,
    contacted_by_phone, product_name, payer_code, postcode, patient_age, account_balance, case,
    student, child, mother, pid7, persnum, species_id, SCH_ID, Series_ID, batch_id, no, key, x,
    2024, 年齢
"""


def names(listing):
    return [name.strip() for name in listing.split(",")]


@pytest.mark.parametrize(
    ("listing", "identifier", "key"),
    [(KEYS, True, True), (SHARED, True, False), (OTHERS + ",", False, False)],
    ids=["keys", "shared", "others"],
)
def test_a_name_alone_tells_an_identifier(listing, identifier, key):
    assert [name for name in names(listing) if named_like_identifier(name) != identifier] == []
    assert [name for name in names(listing) if named_like_key(name) != key] == []


def test_only_a_bare_word_can_be_a_flag():
    assert all(map(may_be_flag, ["member", "telephone", "work_phone"]))
    assert not any(map(may_be_flag, ["member_id", "phone_number", "id", "mrn"]))


def test_a_constant_is_innocent_unless_the_name_says_that_it_is_a_persons():
    assert all(map(may_be_constant, ["STUDYID", "file_id", "survey_uuid", "id", "member"]))
    assert not any(map(may_be_constant, ["patient_id", "USUBJID", "mrn", "hhid", "study_user_id"]))
