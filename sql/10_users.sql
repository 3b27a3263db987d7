CREATE VIEW active_months AS
SELECT city, user_id, month FROM photo_months
UNION
SELECT city, user_id, date_trunc('month', visited_at)::DATE FROM visits WHERE has_valid_date;
COMMENT ON VIEW active_months IS 'The calendar months in which each user made a visit, or took a photo anywhere.';
COMMENT ON COLUMN active_months.month IS 'The first day of the month.';

CREATE VIEW user_kinds AS
SELECT city, user_id, CASE WHEN count(*) >= 3 THEN 'resident' ELSE 'visitor' END AS user_kind, count(*) AS months
FROM active_months
GROUP BY city, user_id;
COMMENT ON VIEW user_kinds IS 'Each user with a dated photo or visit, labelled visitor or resident.';

CREATE VIEW users AS
SELECT
    city, user_id, coalesce(user_kind, 'unknown') AS user_kind, visits, places, coalesce(months, 0) AS months,
    first_visit, last_visit
FROM (
    SELECT
        city,
        user_id,
        count(*) AS visits,
        count(DISTINCT poi_id) AS places,
        min(visited_at) FILTER (has_valid_date) AS first_visit,
        max(visited_at) FILTER (has_valid_date) AS last_visit
    FROM visits
    GROUP BY city, user_id
)
LEFT JOIN user_kinds USING (city, user_id);
COMMENT ON VIEW users IS 'Each user with visits, labelled visitor or resident.';
COMMENT ON COLUMN users.user_kind IS 'resident if active in three or more calendar months, unknown without dates, else visitor.';
COMMENT ON COLUMN users.visits IS 'The user''s visit count.';
COMMENT ON COLUMN users.places IS 'The number of distinct places that the user visited.';
COMMENT ON COLUMN users.months IS 'The number of calendar months in which the user made a visit, or took a photo anywhere.';
COMMENT ON COLUMN users.first_visit IS 'The time of the user''s first dated visit.';
COMMENT ON COLUMN users.last_visit IS 'The time of the user''s last dated visit.';

CREATE VIEW places AS
SELECT city, poi_id, name, category, lat, lon, false AS is_new, kind, hidden IS TRUE AS hidden, withheld_reason FROM pois
UNION ALL
SELECT city, poi_id, name, category, lat, lon, true AS is_new, kind, hidden IS TRUE, withheld_reason FROM new_pois;
COMMENT ON VIEW places IS 'The union of pois and new_pois.';
COMMENT ON COLUMN places.is_new IS 'Whether the place is in new_pois.';

CREATE VIEW visit_details AS
SELECT
    visit.city, visit.visit_id, visit.user_id, visit_user.user_kind, visit.poi_id, poi.name, poi.category,
    CASE WHEN visit.has_valid_date THEN visit.visited_at END AS visited_at,
    visit.photo_count, visit_context.day_kind, visit_context.day_part, visit_context.season,
    visit_context.temperature, visit_context.sky
FROM visits AS visit
JOIN visit_contexts AS visit_context USING (city, visit_id)
JOIN users AS visit_user ON visit_user.city = visit.city AND visit_user.user_id = visit.user_id
JOIN pois AS poi ON poi.city = visit.city AND poi.poi_id = visit.poi_id;
COMMENT ON VIEW visit_details IS 'Each visit with its place, its kind of user and its context.';

CREATE MACRO is_wanted(kind, moment, who, since, until) AS
    (who IS NULL OR kind = one_of(who, ['visitor', 'resident', 'unknown']))
    AND (since IS NULL OR moment::DATE >= since::DATE)
    AND (until IS NULL OR moment::DATE <= until::DATE);
COMMENT ON MACRO is_wanted IS 'Whether a user kind and a timestamp pass the filters who, since and until. Both dates are inclusive.';

CREATE MACRO chosen_stops(in_city, who, since, until) AS TABLE
SELECT stop.*
FROM trajectory_stops AS stop
JOIN users AS stop_user USING (city, user_id)
JOIN trajectories AS trajectory USING (city, trajectory_id)
WHERE stop.city = city_called(in_city)
    AND is_wanted(
        stop_user.user_kind, CASE WHEN trajectory.has_valid_date THEN trajectory.started_at END, who, since, until
    );
COMMENT ON MACRO TABLE chosen_stops IS 'The trajectory stops of a city, filtered by user kind and by the start date of the trajectory.';
