"""The publications that the methods paragraph can cite."""

BRUNET_CITATION = "Brunet et al. 2004"
GAVISH_CITATION = "Gavish et al. 2023"
KIM_PARK_CITATION = "Kim and Park 2007"
YANG_CITATION = "Yang and Seoighe 2016"

_JOURNAL_BY_CITATION = {
    "Badea 2008": "Pacific Symposium on Biocomputing 13:267",
    BRUNET_CITATION: "PNAS 101:4164",
    "Cichocki and Phan 2009": "IEICE Transactions on Fundamentals 92:708",
    "Cox 1972": "Journal of the Royal Statistical Society B 34:187",
    "Ding, Li and Jordan 2010": "IEEE TPAMI 32:45",
    "Gao and Church 2005": "Bioinformatics 21:3970",
    GAVISH_CITATION: "Nature 618:598",
    KIM_PARK_CITATION: "Bioinformatics 23:1495",
    "Kotliar et al. 2019": "eLife 8:e43803",
    "Lee and Seung 2001": "Advances in Neural Information Processing Systems 13:556",
    "Liberzon et al. 2015": "Cell Systems 1:417",
    "Pascual-Montano et al. 2006": "IEEE TPAMI 28:403",
    "Wu and Smyth 2012": "Nucleic Acids Research 40:e133",
    YANG_CITATION: "PLoS ONE 11:e0164880",
    "Zaitsev et al. 2019": "Nature Communications 10:2209",
}


def list_references(paragraph: str) -> list[str]:
    """Return the reference for each citation that occurs in `paragraph`, in alphabetical order."""
    citations = sorted(citation for citation in _JOURNAL_BY_CITATION if citation in paragraph)
    return [f"{citation}. {_JOURNAL_BY_CITATION[citation]}." for citation in citations]
