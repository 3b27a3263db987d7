-- Shared helper macros: city_called resolves a city's name to its id, is_wanted applies the filters who (a user kind),
-- since and until, and found raises an error if a count is 0.

CREATE MACRO recommendations_for(in_city, for_user) AS TABLE
SELECT recommendation.rank, recommendation.poi_id, poi.name, poi.category, recommendation.score, recommendation.is_new
FROM recommendations AS recommendation
JOIN places AS poi USING (city, poi_id)
WHERE recommendation.city = city_called(in_city) AND recommendation.user_id = (
    SELECT CASE WHEN found(count(*), 'user', for_user, 'users') THEN min(visit.user_id) END
    FROM visits AS visit
    WHERE visit.city = city_called(in_city) AND visit.user_id = for_user::VARCHAR
)
ORDER BY recommendation.rank;
COMMENT ON MACRO TABLE recommendations_for IS 'A user''s recommendations, with the places'' names.';

CREATE MACRO audience(in_city, new_place, who := NULL, since := NULL, until := NULL) AS TABLE
SELECT recommendation.user_id, target_user.user_kind, recommendation.score, target_user.visits, target_user.last_visit
FROM new_poi_recommendations AS recommendation
JOIN users AS target_user USING (city, user_id)
WHERE recommendation.city = city_called(in_city)
    AND recommendation.poi_id IN (FROM places_called(in_city, new_place))
    AND is_wanted(target_user.user_kind, target_user.last_visit, who, since, until)
ORDER BY recommendation.score DESC, recommendation.user_id;
COMMENT ON MACRO TABLE audience IS 'The target users for a new place, given by id or name, by descending score. since and until filter on last_visit.';
