"""Define the columns of each input and their header aliases."""

from geoassets.inputs.exports.flickr import PICTURE_URL_ALIASES
from geoassets.inputs.exports.known_exports import FOURSQUARE_POI_ALIASES
from geoassets.inputs.exports.r5r import PERCENTILE_ALIASES
from geoassets.inputs.parsing.columns import InputLayout


def _build_hemisphere_aliases(axis_names: str, hemisphere_letters: str) -> str:
    suffixes = (hemisphere_letters, "ref", "dir", "direction", "hem", "hemi", "hemisphere")
    return " ".join([*(axis + suffix for axis in axis_names.split() for suffix in suffixes), hemisphere_letters])


_USER_ALIASES = "user uid owner ownerid usernsid nsid userguid username photographer author visitor visitorid"
_POI_ID_ALIASES = f"placeid venueid locationid poi {FOURSQUARE_POI_ALIASES}"
_SOURCE_ID_ALIASES = "businessid itemid osmid"
"""These rank last, since beside another id they may identify something else, such as the place's owner."""
_CATEGORY_ALIASES = "poicat poitheme theme poicategory venuecategory venuecategoryname categoryname"
_POSITION_ALIASES = {
    "lat": "latitude poilat gpslatitude decimallatitude y",
    "lon": "longitude lng long poilon poilong gpslongitude decimallongitude x",
    "lat_ref": _build_hemisphere_aliases("lat latitude gpslatitude", "ns"),
    "lon_ref": _build_hemisphere_aliases("lon lng long longitude gpslongitude", "ew"),
    "position": "gpsposition latlon latlng latlong geopoint geopoint2d location location1",
}
_GEOMETRY_ALIASES = "geometry wkt thegeom geom shape"
_POINT_ALIASES = _POSITION_ALIASES | {
    "position": f"{_POSITION_ALIASES['position']} {_GEOMETRY_ALIASES}",
    "is_obscured": "obscured coordinatesobscured locationobscured geoprivacy taxongeoprivacy",
    "uncertainty_m": "publicpositionalaccuracy positionalaccuracy coordinateuncertainty uncertainty horizontalaccuracy "
    "gpshpositioningerror gpsaccuracy locationaccuracy positionaccuracy",
}
_DELETED_ALIASES = "deleted trashed istrashed"
_TIME_OF_DAY_ALIASES = "time timeofday timetaken starttime arrivaltime checkintime"
_TIME_PART_ALIASES = {
    "time_zone": "tz utcoffset timezoneoffset offsettimeoriginal",
    **{part: f"datetaken{part} taken{part}" for part in ("year", "month", "day", "hour", "minute")},
}

PHOTOS_LAYOUT = InputLayout(
    "photos",
    {
        "user_id": _USER_ALIASES,
        **_POINT_ALIASES,
        "photo_id": "id imageid guid",
        "taken_at": "datetaken taken takendate datetimeoriginal capturedat capturetime capturedate datetime timestamp "
        "date takentime timetaken time createdat created postcreatedate",
        "time_of_day": _TIME_OF_DAY_ALIASES,
        **_TIME_PART_ALIASES,
        "tags": "usertags hashtags keywords tag",
        "accuracy": "geoaccuracy",
        "picture": "picturepath imagepath path file filename image filepath",
        "url": f"downloadurl photourl imageurl {PICTURE_URL_ALIASES}",
        "media": "marker mediatype isvideo",
        "date_granularity": "datetakengranularity",
        "date_unknown": "datetakenunknown",
        "licence": "license licenceurl licenseurl licenseid licencename licensename",
        "owner_name": "nickname usernickname credit attribution",
        "page_url": "photopage photopageurl",
        "artist": "",
        "camera_model": "model cameramodelname",
        "camera_serial": "serialnumber",
        "is_deleted": _DELETED_ALIASES,
    },
    [["user_id"], ["lat", "position"], ["lon", "position"]],
    "taken_at",
)
VISITS_LAYOUT = InputLayout(
    "visits",
    {
        "user_id": _USER_ALIASES,
        "poi_id": f"{_POI_ID_ALIASES} place venue poiname placename venuename {_SOURCE_ID_ALIASES}",
        "arrived_at": "datetaken takenat taken arrived arrival visitedat datetime timestamp utctimestamp date "
        "visitdate starttime arrivaltime checkintime checkin start time createdat",
        "time_of_day": _TIME_OF_DAY_ALIASES,
        **_TIME_PART_ALIASES,
        "left_at": "endtime left departure departedat departuretime checkouttime checkout end",
        "photo_count": "photo photos numphotos nphotos",
        "photo_id": "",
        "trajectory_id": "trajid seqid tripid sequenceid trajectory trailid",
        "place_name": "venuename poiname locationname",
        "category": _CATEGORY_ALIASES,
        **_POINT_ALIASES,
        "event_type": "actiontype interactiontype interaction behaviortype behaviourtype behavior behaviour "
        "action event status activity type",
        "is_visit": "hasvisited isvisited visited label",
        "is_deleted": _DELETED_ALIASES,
        "rating": "stars starrating userrating reviewrating reviewscore",
    },
    [["user_id"], ["poi_id"]],
    "arrived_at",
)
_PLACE_ALIASES = {
    "poi_id": f"{_POI_ID_ALIASES} id {_SOURCE_ID_ALIASES}",
    "name": "poiname placename venuename title place sight attraction displayname itemname",
    **_POSITION_ALIASES,
    "category": f"{_CATEGORY_ALIASES} type kind tourism historic leisure amenity shop categories",
    "tags": "keywords",
    "stay_minutes": "stay staymin durationminutes visitminutes visitduration durationmin "
    "durationh durationhours durationseconds",
    "opening_hours": "openinghour openingtimes hours",
    "address": "streetaddress fulladdress",
    "outline": _GEOMETRY_ALIASES,
    "status": "operatingstatus businessstatus openstatus closedbucket",
    "is_open": "open isactive active operational inoperation",
    "is_closed": "closed permanentlyclosed ispermanentlyclosed temporarilyclosed isdeleted deleted ishidden hidden",
    "closed_on": "dateclosed closeddate closedat closingdate closuredate yearclosed closedsince",
}
POIS_LAYOUT = InputLayout("pois", _PLACE_ALIASES, [["poi_id", "name"]])
NEW_POIS_LAYOUT = InputLayout("new_pois", _PLACE_ALIASES, [["poi_id", "name"]])
PLACE_EDITS_LAYOUT = InputLayout(
    "place_edits",
    {
        "poi_id": _PLACE_ALIASES["poi_id"],
        "name": "newname rename poiname placename",
        "category": f"{_CATEGORY_ALIASES} type kind",
        **{column: _PLACE_ALIASES[column] for column in ("stay_minutes", "opening_hours")},
        "hidden": "hide ishidden",
        "merge_into": "merge mergewith mergeto mergedinto",
    },
    [["poi_id"], ["name", "category", "stay_minutes", "opening_hours", "hidden", "merge_into"]],
    literal_columns=("name", "category"),
)
EXCLUDED_USERS_LAYOUT = InputLayout("excluded_users", {"user_id": f"{_USER_ALIASES} id"}, [["user_id"]])
TRAVEL_TIMES_LAYOUT = InputLayout(
    "travel_times",
    {
        "from_id": "from frompoiid origin originid",
        "to_id": "to topoiid destination destinationid",
        "travel_time": f"{PERCENTILE_ALIASES} travel duration minutes",
    },
    [["from_id"], ["to_id"], ["travel_time"]],
)
_MEASUREMENT_ALIASES = {
    "temperature_c": "temperature temp temperature2m temperature2mmean meantemperature meantemp avgtemp tavg",
    "highest_c": "tmax tempmax maxtemp maxtemperature maximumtemperature temperaturemax temperature2mmax high hightemp",
    "lowest_c": "tmin tempmin mintemp mintemperature minimumtemperature temperaturemin temperature2mmin low lowtemp",
    "sky": "conditions condition weather weathermain",
    "precipitation_mm": "precipitation precipitationsum precip totalprecip prcp rain rainsum rainfall "
    "rainfallamount rain1h",
    "snowfall_cm": "snowfall snowfallsum totalsnow",
    "cloud_cover_pct": "cloudcover cloudcovermean clouds cloudsall",
    "weather_code": "wmocode",
}
WEATHER_LAYOUT = InputLayout(
    "weather",
    {
        "date": "datetime timestamp day time dt",
        "time_of_day": "time",
        "temperature_unit": "tempunit unit units",
        **_TIME_PART_ALIASES,
        **_MEASUREMENT_ALIASES,
    },
    [["date", "year"], list(_MEASUREMENT_ALIASES)],
    "date",
)
