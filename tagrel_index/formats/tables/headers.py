"""The names that people give their columns."""

import re
import unicodedata

# Each field's names, the most telling first. In a table with the columns `id` and `file name`, the image is the latter.
_NAMES = {
    "image": """image imagekey imagepath imagefile imagefilename imagename filepath relativepath path filename file
        sourcefile photo picture img pic imageid photoid imgid pictureid photoname imgname imgpath imagekeys images
        photos files bild bilddatei datei dateiname foto fichier nomdufichier imagen archivo immagine imagem arquivo
        afbeelding bestand 图片 文件名 画像 ファイル名 файл key imageurl imageurls imagesrc imagelink photourl fileurl
        url uri assetid asset id name""",
    "tag": """tag tags keyword keywords label labels concept concepts tagname taglist usertag usertags ownertag
        ownertags subject subjects schlagwort schlagworter stichwort stichworter motcle motscles etiqueta etiquetas
        labelname trefwoord trefwoorden 标签 关键词 タグ тег теги
        class classes classname category categories term terms""",
    "query": """query searchquery querytext querystring searchterm searchterms searchphrase queries search q term
        phrase keyword keywords suchbegriff suchanfrage requete consulta 查询 word tag""",
    "clicks": """clicks click clickcount numclicks nclicks numberofclicks totalclicks klicks clics 点击 count hits total
        frequency freq n""",
    "rank": "rank ranking searchrank resultrank position pos rang posicion 排名",
    "engine": "engine searchengine suchmaschine moteur provider source",
    "relevant": """relevant isrelevant relevance judgment judgement verdict correct truth groundtruth present rel label
        value answer""",
    "position": "position tagposition pos tagorder order rank",
    "item": "item itemid sku product productid productcode article articleid artikel object objectid group groupid",
    "text": """text caption title description captions titles producttitle productname productdisplayname alttext alt
        headline titel beschreibung bildunterschrift titre legende titulo descripcion titolo descrizione tytuł opis
        заголовок подпись описание 标题 描述 説明 name""",
    "owner": """owner ownerid user userid username uploader creator author photographer artist fotograf autor
        auteur""",
    "reviewer": "reviewer reviewedby judgedby judge annotator rater labeler labeller username user",
    "judged_at": """judgedat reviewedat annotatedat labeledat labelledat
        timestamp datetime updatedat createdat date time""",
    "box": "box",
    "time": "clickedat clicktime eventtime timestamp datetime createdat date day datum week month time",
}
NAMES = {field: names.split() for field, names in _NAMES.items()}
TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt", "合计")  # the last row of a spreadsheet
_PLURALS = ("taglist", "schlagworter", "stichworter", "trefwoorden", "теги")
# As Omeka, DSpace and others write it: `Dublin Core:Subject`, `dcterms:subject` or `dc.subject.lcsh[en]`.
_DUBLIN_CORE = re.compile(
    r"\s*(?:dublin ?core|dc|dcterms)\s*[:._]\s*(subject|title|description|identifier|creator)", re.IGNORECASE
)


def folded(header: str) -> str:
    """Without case, accents, spaces and punctuation: `Mots-clés` is `motscles`, and `Tag(s)` is `tags`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", header[:200]).casefold()))


def is_dublin_core(header: str) -> bool:
    return bool(_DUBLIN_CORE.match(header))


def unprefixed(header: str) -> str:
    """Folded, and without the prefix and the refinements of Dublin Core, or the `g:` of a Merchant feed."""
    element = _DUBLIN_CORE.match(header)
    return folded(element[1] if element else header.strip().removeprefix("g:"))


def is_plural(header: str) -> bool:
    name = folded(header)
    return name in _PLURALS or (name.endswith("s") and not name.endswith("ss"))
