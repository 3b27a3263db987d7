"""All recommendation methods. A new one is a file in `methods/` and an entry here."""

from geoassets.recommend.method import Recommender
from geoassets.recommend.methods.bpr import Bpr
from geoassets.recommend.methods.cnnmf import Cnnmf
from geoassets.recommend.methods.dtmmf import Dtmmf
from geoassets.recommend.methods.ease import Ease
from geoassets.recommend.methods.item_knn import ItemKnn
from geoassets.recommend.methods.ncf import Ncf
from geoassets.recommend.methods.near_popular import NearPopular
from geoassets.recommend.methods.popularity import Popularity
from geoassets.recommend.methods.repeat_popular import RepeatPopular
from geoassets.recommend.methods.two_stage import TwoStageRecommender
from geoassets.recommend.methods.vbpr import Vbpr
from geoassets.recommend.methods.vpmf import Vpmf
from geoassets.recommend.methods.vpoi import Vpoi
from geoassets.recommend.methods.wmf import Wmf

BASELINES = (Popularity, NearPopular, RepeatPopular, ItemKnn, Wmf, Bpr, Ease, Ncf, Dtmmf, Vpmf, Vbpr, Vpoi)
RECOMMENDERS: dict[str, type[Recommender]] = {
    method.name: method for method in (*BASELINES, Cnnmf, TwoStageRecommender)
}
