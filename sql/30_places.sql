-- Shared helper macros: city_called resolves a city's name to its id, is_wanted applies the filters who (a user kind),
-- since and until, one_of validates an enumerated value, and found raises an error if a count is 0.

CREATE MACRO top_places(
    in_city, in_season := NULL, in_day_kind := NULL, in_day_part := NULL, in_temperature := NULL, in_sky := NULL,
    who := NULL, since := NULL, until := NULL
) AS TABLE
SELECT poi_id, name, category, count(DISTINCT user_id) AS users, count(*) AS visits, sum(photo_count)::BIGINT AS photos
FROM visit_details
WHERE city = city_called(in_city)
    AND is_wanted(user_kind, visited_at, who, since, until)
    AND (in_season IS NULL OR season = one_of(in_season, ['spring', 'summer', 'autumn', 'winter']))
    AND (in_day_kind IS NULL OR day_kind = one_of(in_day_kind, ['weekday', 'weekend']))
    AND (in_day_part IS NULL OR day_part = one_of(in_day_part, ['am', 'pm']))
    AND (in_temperature IS NULL OR temperature = one_of(in_temperature, ['cold', 'cool', 'warm', 'hot']))
    AND (in_sky IS NULL OR sky = one_of(in_sky, ['sunny', 'cloudy', 'rainy', 'snowy', 'foggy']))
GROUP BY poi_id, name, category
ORDER BY users DESC, visits DESC, poi_id;
COMMENT ON MACRO TABLE top_places IS 'The places ranked by distinct users, optionally filtered by context, user kind and date range.';

CREATE MACRO flows(in_city, who := NULL, since := NULL, until := NULL) AS TABLE
WITH daily_visits AS (
    SELECT DISTINCT visit.city, visit.user_id, visit.visited_at::DATE AS day, visit.poi_id
    FROM visit_details AS visit
    WHERE visit.city = city_called(in_city) AND is_wanted(visit.user_kind, visit.visited_at, who, since, until)
        AND visit.city NOT IN (SELECT trajectory.city FROM trajectories AS trajectory)
), transitions AS (
    SELECT
        city, user_id, poi_id, lead(poi_id) OVER (PARTITION BY trajectory_id ORDER BY position) AS next_poi_id,
        'next_stop' AS basis
    FROM chosen_stops(in_city, who, since, until)
    UNION ALL
    SELECT origin.city, origin.user_id, origin.poi_id, destination.poi_id, 'same_day'
    FROM daily_visits AS origin JOIN daily_visits AS destination USING (user_id, day)
    WHERE origin.poi_id != destination.poi_id
)
SELECT
    from_poi.poi_id AS from_poi_id, from_poi.name AS from_name, to_poi.poi_id AS to_poi_id, to_poi.name AS to_name,
    count(*) AS trips, count(DISTINCT transition.user_id) AS users, transition.basis
FROM transitions AS transition
JOIN pois AS from_poi ON from_poi.city = transition.city AND from_poi.poi_id = transition.poi_id
JOIN pois AS to_poi ON to_poi.city = transition.city AND to_poi.poi_id = transition.next_poi_id
GROUP BY from_poi.poi_id, from_poi.name, to_poi.poi_id, to_poi.name, transition.basis
ORDER BY trips DESC, from_poi_id, to_poi_id;
COMMENT ON MACRO TABLE flows IS 'How often one place directly follows another in a trajectory. In a city without times of day, how often both are visited on the same day, listed in both directions.';

CREATE MACRO typical_stays(in_city, who := NULL, since := NULL, until := NULL) AS TABLE
SELECT
    poi.poi_id, poi.name, count(*) AS stops, count(duration_minutes) AS timed_stops,
    round(median(duration_minutes), 1) AS median_minutes,
    round(quantile_cont(duration_minutes, 0.75), 1) AS upper_quartile_minutes
FROM (
    SELECT city, poi_id, nullif(date_diff('second', arrived_at, left_at), 0) / 60 AS duration_minutes
    FROM chosen_stops(in_city, who, since, until)
) AS stay
JOIN pois AS poi ON poi.city = stay.city AND poi.poi_id = stay.poi_id
GROUP BY poi.poi_id, poi.name
ORDER BY stops DESC, poi.poi_id;
COMMENT ON MACRO TABLE typical_stays IS 'The median and upper quartile of each place''s stay duration, from first to last photo, excluding durations of zero.';

CREATE MACRO places_called(in_city, place) AS TABLE
SELECT unnest(CASE WHEN found(count(*), 'place', place, 'places') THEN list(candidate.poi_id) END) AS poi_id
FROM places AS candidate
WHERE candidate.city = city_called(in_city) AND is_called(candidate.poi_id, candidate.name, place);
COMMENT ON MACRO TABLE places_called IS 'The places with this id or name, or an error if there is none.';

CREATE MACRO similar_places(in_city, place) AS TABLE
SELECT similar_poi.poi_id, similar_poi.name, similar_poi.category, poi_pair.similarity
FROM poi_similarities AS poi_pair
JOIN pois AS query_poi ON query_poi.city = poi_pair.city AND query_poi.poi_id = poi_pair.poi_id
JOIN pois AS similar_poi ON similar_poi.city = poi_pair.city AND similar_poi.poi_id = poi_pair.similar_poi_id
WHERE poi_pair.city = city_called(in_city) AND similar_poi.hidden IS NOT TRUE
    AND query_poi.poi_id IN (FROM places_called(in_city, place))
ORDER BY poi_pair.similarity DESC, similar_poi.poi_id;
COMMENT ON MACRO TABLE similar_places IS 'The places most similar in context, topics and position to a place given by id or name.';

CREATE MACRO distance_km(lat1, lon1, lat2, lon2) AS
    2 * 6371.0088 * asin(least(1, sqrt(
        pow(sin(radians(lat2 - lat1) / 2), 2) + cos(radians(lat1)) * cos(radians(lat2)) * pow(sin(radians(lon2 - lon1) / 2), 2)
    ))) + 0 * (lat1 + lon1 + lat2 + lon2);  -- least() skips NULL; the last term propagates a NULL coordinate.
COMMENT ON MACRO distance_km IS 'The great-circle distance in kilometres between two positions in degrees.';

CREATE MACRO places_near(at_lat, at_lon, within_km := 1) AS TABLE
SELECT city, poi_id, name, category, is_new, round(distance_km(at_lat, at_lon, lat, lon), 3) AS km
FROM places
WHERE distance_km(at_lat, at_lon, lat, lon) <= within_km AND NOT hidden
ORDER BY km, city, poi_id;
COMMENT ON MACRO TABLE places_near IS 'The places within within_km of a position, nearest first, excluding hidden places.';
